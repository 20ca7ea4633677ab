"""Times loops with planted faults, and traces them with torch.profiler."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch"]
MEASURES: list[str] = []
