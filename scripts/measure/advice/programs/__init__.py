"""Slow loops, each with its faulty lines marked."""
