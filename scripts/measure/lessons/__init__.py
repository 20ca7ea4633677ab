"""Runs each example's lesson.py."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch"]
MEASURES: list[str] = []
