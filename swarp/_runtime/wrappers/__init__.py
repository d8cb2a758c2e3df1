"""Backends that wrap another one, and add a feature to it in torch."""
