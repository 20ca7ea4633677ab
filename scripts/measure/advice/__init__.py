"""Holds the advice of `inflight diagnose` to what following it really saves."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch", "transformers"]
MEASURES = ["recorder"]
