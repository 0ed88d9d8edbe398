"""Sends results through a view to a device, and runs the two interactive screens."""
