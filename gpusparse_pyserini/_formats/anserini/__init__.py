"""Anserini's collection classes: the files that each reads, and the documents that it makes of them."""
