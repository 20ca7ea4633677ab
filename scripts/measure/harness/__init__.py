"""Registers, runs and times cases. If its method changes, raise METHOD in crates/fingerprint."""
