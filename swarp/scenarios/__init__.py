"""The built-in tasks, each in its own folder."""

from swarp.registry import SCENARIOS

__all__ = ["SCENARIOS"]
