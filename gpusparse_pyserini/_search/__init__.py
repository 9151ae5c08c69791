"""The search pipeline, which takes queries and one call's options, and gives hits."""
