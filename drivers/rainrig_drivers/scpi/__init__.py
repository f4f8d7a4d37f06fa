"""A pump on a bench power supply."""
