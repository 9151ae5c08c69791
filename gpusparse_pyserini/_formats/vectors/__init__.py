"""Files of term weights: documents' vectors, tables of queries, and SLIM's encoded corpus."""
