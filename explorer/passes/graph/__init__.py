"""Passes over graph functions. Each is in the file of its name."""
