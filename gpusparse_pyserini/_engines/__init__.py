"""Engines: a query batch and k in, the best documents out. They know nothing of strings or Java."""
