"""Plants each fault of the symptom index, and tries its PyTorch remedy."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch"]
MEASURES: list[str] = []
