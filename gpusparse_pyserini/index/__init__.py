"""Pyserini's `index`."""
