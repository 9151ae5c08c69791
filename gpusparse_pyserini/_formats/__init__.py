"""A reader or writer for each kind of file that users have: topics, qrels, runs, vectors and CIFF."""
