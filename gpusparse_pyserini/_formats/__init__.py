"""A reader or writer for each kind of file that users have: corpora, topics, qrels, runs, vectors and CIFF."""
