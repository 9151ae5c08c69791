"""Helpers that know nothing about search: errors, argument checks, threads, progress and atomic writes."""
