"""Persistent storage of runs, models and command outputs. All writes are atomic."""
