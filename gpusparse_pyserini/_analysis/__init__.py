"""Analysis: from the text of a query or a document to counts of terms."""
