"""Buffers, step plans, schedules and autograd around the compiled scenario."""
