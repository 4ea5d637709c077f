"""Model-based clustering of curves."""
