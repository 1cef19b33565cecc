"""Reads, merges, validates and builds specs. Nothing here knows a paper."""
