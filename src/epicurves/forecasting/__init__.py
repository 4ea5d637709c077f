"""Forecasting models, their backtest and their scores."""
