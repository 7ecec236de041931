"""Observations on a time axis, and the view of them that is known at an origin."""
