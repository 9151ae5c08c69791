"""Pyserini's `search`."""
