"""RM3 and Rocchio, with Anserini's arithmetic, from the engine's rows."""
