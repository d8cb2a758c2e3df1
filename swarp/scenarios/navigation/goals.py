"""The goals of `navigation`, for goal-conditioned RL and search."""

from swarp.goals import Goals


class Navigation(Goals):
    """Each agent's goal is a position, which is the default."""

    reveals = ("to_goal",)
