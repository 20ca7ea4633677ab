"""Times the candle loop and the server in programs/, and checks both."""

# The packages whose versions describe it, and what it measures of this project.
PACKAGES: list[str] = []
MEASURES = ["cudarc", "library"]
