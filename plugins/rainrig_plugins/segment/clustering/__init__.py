"""The `gmm` and `hierarchical` segmenters."""
