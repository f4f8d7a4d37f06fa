"""Weather in the air, and a depth model for it."""
