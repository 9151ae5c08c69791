"""Runs and qrels."""
