"""Typed access to the tables of a store."""
