"""Pyserini's classes. They hold its settings and quirks, and pass each call to the pipeline."""
