"""The host's side of a search: sizing and launching attempts, and retrying those that may have missed a hit."""
