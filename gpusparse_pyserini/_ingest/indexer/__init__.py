"""From batches of documents to posting lists: weighing, inverting and merging."""
