"""The book's workloads, in PyTorch."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch", "tensordict"]
MEASURES: list[str] = []
