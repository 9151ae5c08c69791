"""One segment: its file, its packed postings, its forward index and its stored documents."""
