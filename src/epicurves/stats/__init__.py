"""General statistical tools: Monte Carlo tests, spatial null models and splines."""
