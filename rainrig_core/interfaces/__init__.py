"""The six plugin kinds, the values they exchange, and the hooks that register them."""
