"""The `unet` segmenter."""
