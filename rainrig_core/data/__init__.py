"""A run's samples: their selection, their index, and reading their images."""
