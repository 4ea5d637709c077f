"""Descriptive epidemiology: aggregate series and peaks."""
