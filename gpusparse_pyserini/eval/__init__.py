"""The eval command, and Pyserini's `trec_eval`."""
