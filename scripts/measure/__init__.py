"""Everything that the book measures and that is not a Rust example. Each folder but `harness` is
a suite, and makes the recording of its name. docs/maintaining/recording.md says how to run it.
"""
