"""Measurements of speed. Each module with a `main` runs as `python -m swarp.benchmark.NAME`."""
