"""The search pipeline: a query batch, k and one call's options in, arrays of hits out."""
