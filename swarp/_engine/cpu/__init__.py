"""The fused schedule, which is the CPU's."""
