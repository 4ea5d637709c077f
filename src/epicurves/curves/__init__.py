"""Samples of curves: validation, variance-stabilising transformation, seasons and the estimator base."""
