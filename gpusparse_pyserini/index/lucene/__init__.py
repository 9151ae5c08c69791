"""Pyserini's `index.lucene`."""
