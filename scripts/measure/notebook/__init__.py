"""Runs the cells of the notebook that need `inflight`."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch"]
MEASURES = ["checker", "recorder"]
