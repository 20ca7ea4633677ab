"""The programs that are checked."""
