"""Benchmarks of speed, memory, calibration and forecast accuracy: `python -m benchmarks.NAME`."""
