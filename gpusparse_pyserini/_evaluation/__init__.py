"""Scoring runs against judgments, and checking our hits against Pyserini's."""
