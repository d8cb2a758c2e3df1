"""Scripted controllers. Each module has `expert(env)`, which returns a batched policy."""
