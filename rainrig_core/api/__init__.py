"""The public functions that the CLI calls. Each combines the lower-level packages."""
