"""Pyserini's `search.lucene`."""
