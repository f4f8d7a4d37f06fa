"""The `compact` derainer."""
