"""Derainers."""
