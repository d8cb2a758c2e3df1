"""A difficulty that follows the share of episodes solved."""

from __future__ import annotations

from dataclasses import dataclass

from swarp.train.recipes import Recipe

LEAST_EPISODES = 32
"""Fewer than this say too little, and wait for the next iteration's."""


@dataclass
class Curriculum:
    """`level` is the share of full difficulty. The rest counts episodes since it last moved."""

    level: float
    ended: float = 0.0
    solved: float = 0.0

    def advance(self, ended: float, solved: float, recipe: Recipe) -> None:
        """Take in an iteration's episodes. All solved raise it by the pace; none lower it so."""
        self.ended, self.solved = self.ended + ended, self.solved + solved
        if self.ended >= LEAST_EPISODES:
            surplus = self.solved / self.ended - recipe.pass_rate
            room = 1 - recipe.pass_rate if surplus > 0 else recipe.pass_rate
            self.level = min(max(self.level + recipe.pace * surplus / room, 0.0), 1.0)
            self.ended = self.solved = 0.0
