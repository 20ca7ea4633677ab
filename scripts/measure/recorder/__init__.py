"""Records loops with `inflight diagnose -- COMMAND`, and times what that costs."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES = ["torch", "jax"]
MEASURES = ["recorder"]
