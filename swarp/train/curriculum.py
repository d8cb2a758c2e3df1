"""A curriculum that adapts the difficulty to the solve rate."""

from __future__ import annotations

from dataclasses import dataclass

from swarp.train.recipes import Recipe

MIN_EPISODES = 32
"""A solve rate over fewer episodes is too noisy, so they are pooled with the next iteration's."""


@dataclass
class Curriculum:
    """`level` is a fraction of full difficulty. The counts are of episodes since it last moved."""

    level: float
    ended: float = 0.0
    solved: float = 0.0

    def advance(self, ended: float, solved: float, recipe: Recipe) -> None:
        """Add an iteration's episodes. `level` moves by +`pace` if all solved, -`pace` if none."""
        self.ended, self.solved = self.ended + ended, self.solved + solved
        if self.ended >= MIN_EPISODES:
            surplus = self.solved / self.ended - recipe.pass_rate
            room = 1 - recipe.pass_rate if surplus > 0 else recipe.pass_rate
            self.level = min(max(self.level + recipe.pace * surplus / room, 0.0), 1.0)
            self.ended = self.solved = 0.0
