"""Resolving, training, caching and applying models."""
