"""The `pixel_cnn` segmenter."""
