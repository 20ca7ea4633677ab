"""Runs programs with and without races under `inflight check` and its peers."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch", "transformers", "torch-geometric"]
MEASURES = ["checker"]
