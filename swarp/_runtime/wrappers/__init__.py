"""Backends that wrap another and add to it in torch."""
