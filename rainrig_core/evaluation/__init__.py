"""Scoring predictions against references."""
