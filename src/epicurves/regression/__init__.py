"""Distributed-lag regression of disease on covariates."""
