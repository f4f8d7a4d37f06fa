"""Recipes and rig files: read, overridden and validated before any device opens."""
