"""Fitting a rig's geometry, colour response and blur from displayed patterns."""
