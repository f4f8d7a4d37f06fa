"""The `deeplabv3plus` segmenter."""
