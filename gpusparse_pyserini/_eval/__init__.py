"""Scoring a run, and verifying hits against Pyserini and brute force."""
