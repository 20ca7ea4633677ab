"""The loops that are recorded."""
