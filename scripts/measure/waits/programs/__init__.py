"""Loops whose waits are marked."""
