"""Holds the verdicts and savings of `inflight waits` to what each edit really does."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch", "transformers", "pytorch-lightning"]
MEASURES = ["checker", "recorder"]
