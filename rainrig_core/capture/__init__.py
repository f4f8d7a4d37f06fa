"""Captures a dataset: the capture loop, its checks, and the spray regimes."""
