"""The default forecaster. The module `model` states its equations and stages."""
