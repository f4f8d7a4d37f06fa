"""Per-photo processing: tag tracking, validation, and resampling to the source image."""
