"""The `pix2pixhd` derainer."""
