"""The text of each method: its description, findings and printed tables."""
