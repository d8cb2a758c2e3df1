"""Kernels that run outside the step: neighbour graphs and rasters."""
