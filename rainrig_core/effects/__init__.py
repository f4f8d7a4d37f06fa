"""Applying effect plugins, and supplying the depth that they need."""
