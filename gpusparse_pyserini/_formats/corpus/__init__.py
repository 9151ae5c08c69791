"""Reading a corpus: which files hold documents, the records in each, and which of their fields are ids and texts."""
