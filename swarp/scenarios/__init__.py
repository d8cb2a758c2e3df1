"""The built-in tasks, one a file."""

from swarp.registry import SCENARIOS

__all__ = ["SCENARIOS"]
