"""Passes that are rendered with no rig."""
