"""Forecasts, regional differences and weather links, from disease counts by region and date."""

import lazy_loader

# Lazy, so that a job imports, and is rerun by, only the code it uses. The names are in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
