"""Each module prints figures that docs/results.md quotes. Run one with `python -m benchmarks.NAME`."""
