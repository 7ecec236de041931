"""Calibration of forecasts, on NumPy arrays."""
