"""The index: its files, postings, forward index and stored documents. Only this folder knows their bytes."""
