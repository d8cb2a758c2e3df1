"""What a goal is in this task."""

from swarp.goals import Goals


class Navigation(Goals):
    """Each agent's goal is a position, which is the default."""
