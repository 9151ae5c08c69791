"""RM3 and Rocchio, with Anserini's arithmetic, from the postings alone."""
