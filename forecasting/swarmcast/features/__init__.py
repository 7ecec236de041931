"""Model inputs built from a view."""
