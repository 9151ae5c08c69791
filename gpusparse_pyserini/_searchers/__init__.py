"""The public searchers and their hits. They hold settings and Pyserini's quirks, and no search logic."""
