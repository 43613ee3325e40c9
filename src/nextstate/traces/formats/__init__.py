"""Log formats, by family."""
