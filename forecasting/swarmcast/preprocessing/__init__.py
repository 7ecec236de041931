"""Validation, imputation and scaling of NumPy arrays."""
