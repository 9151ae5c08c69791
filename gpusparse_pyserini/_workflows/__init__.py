"""Whole jobs: from topics to a run file, scoring a run, and verifying hits against Pyserini."""
