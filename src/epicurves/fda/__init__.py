"""Functional data analysis: smoothing, principal components and canonical correlation."""
