"""Destinations of forecasts besides the store: a directory, or a SQL table."""
