"""Fuzzy association rules: across the rows of a table, and in sliding windows over time."""
