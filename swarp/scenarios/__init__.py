"""The built-in tasks, one a folder."""

from swarp.registry import SCENARIOS

__all__ = ["SCENARIOS"]
