"""Owns one rank's envs and networks, and trains them one iteration at a time."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import torch

from swarp.evaluation import Episodes, Policy, play
from swarp.train.config import Config
from swarp.train.curriculum import Curriculum
from swarp.train.learner import Learner
from swarp.train.networks import Actor, Policies
from swarp.train.ranks import Ranks
from swarp.train.rollout import Rollout

VALIDATION = 2**40
"""The global index of the first validation env. No run trains on an index so high."""


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0])


class Trainer:
    """MAPPO on a resolved config. Its randomness depends on the seed, iteration and rank."""

    def __init__(self, config: Config, ranks: Ranks) -> None:
        self.config, self.ranks, self.iteration = config, ranks, 0
        self.recipe = recipe = config.hyperparameters()
        mine, eval_envs = ranks.shard(recipe.n_envs), ranks.shard(recipe.eval_episodes)
        if recipe.n_envs % ranks.count or recipe.eval_episodes < ranks.count:
            raise ValueError(
                f"n_envs={recipe.n_envs} must be a multiple of the {ranks.count} ranks, and "
                f"eval_episodes={recipe.eval_episodes} no fewer"
            )
        if recipe.minibatches > len(mine) * recipe.steps:
            raise ValueError(
                f"minibatches={recipe.minibatches} is more than a rank's {len(mine)} envs take "
                f"in steps={recipe.steps}"
            )
        common = {"device": ranks.device, "seed": config.seed, "copy": False}
        env = config.make(n_envs=len(mine), env_offset=mine.start, auto_reset=True, **common)
        self.env = env
        # Floats per env in the rollout, its normalised copies and the hidden layers over them.
        floats = recipe.steps * env.n_agents * (5 * env.obs_dim + 4 * env.act_dim + 16)
        env.settings.check_size(1, 4 * floats)
        offset = VALIDATION + eval_envs.start
        self.eval_env = config.make(n_envs=len(eval_envs), env_offset=offset, **common)

        paced = isinstance(getattr(env.scenario, "difficulty", None), float) and recipe.pace > 0
        self.curriculum = Curriculum(0.0) if paced else None
        actors = {}
        for g, (name, members) in enumerate(env.groups.acting.items()):
            low, high = (bound[members.rows, : members.act_dim] for bound in env.action_bounds)
            sizes = (members.obs_dim, low, high, recipe.width, recipe.start_scale)
            actors[name] = Actor(*sizes, _seed(config.seed, 0, g)).to(ranks.device)
        self.policies = Policies(actors, None if env.groups.whole else env.groups)
        self.rollout = Rollout(env, self.policies, recipe.steps)
        self.learners = {
            name: Learner(self.rollout, name, recipe, ranks, _seed(config.seed, 1, g))
            for g, name in enumerate(actors)
        }
        self._generator = torch.Generator(ranks.device)

    @property
    def env_steps(self) -> int:
        return self.iteration * self.recipe.n_envs * self.recipe.steps

    def _collect(self, stream: int) -> None:
        self._generator.manual_seed(_seed(self.config.seed, 2, stream, self.ranks.rank))
        self.rollout.collect(self._generator)

    def _update_normalizers(self) -> None:
        for part in self.rollout.parts.values():
            alive = part.alive_before if self.env.world.alive_mask else None
            moments = part.actor.normalizer.moments(part.obs, alive)
            self.ranks.average(moments)
            part.actor.normalizer.update(moments)

    def _set_difficulty(self) -> None:
        if self.curriculum:
            wanted = self.curriculum.level * self.eval_env.scenario.difficulty  # type: ignore[attr-defined]
            if wanted != self.env.scenario.difficulty:  # type: ignore[attr-defined]
                self.env.configure(difficulty=wanted)

    def start(self) -> None:
        """Initialise the observation statistics at full difficulty, then stagger the episodes."""
        self.env.reset()
        self._collect(0)
        self._update_normalizers()
        self._set_difficulty()
        self.env.reset()
        self.rollout.solved.zero_()
        self.env.state.steps = self.env.state.env_index * 7919 % self.env.max_steps

    def iterate(self) -> dict[str, float]:
        """Collect, learn and advance the curriculum. Returns the metrics, from one device read."""
        self._collect(self.iteration + 1)
        learned = {
            name: learner.update(self.env_steps, self._generator)
            for name, learner in self.learners.items()
        }
        metrics = self.rollout.summary() | self.rollout.labelled(learned)
        self._update_normalizers()
        values = torch.stack(list(metrics.values()))
        self.ranks.average(values)
        row: dict[str, float] = dict(zip(metrics, values.tolist(), strict=True))
        self.iteration += 1
        size = self.recipe.n_envs * self.recipe.steps
        ended, solved = (round(row.pop(name) * size) for name in ("ended", "solved"))
        head = {"episodes": ended, "solve_rate": solved / ended if ended else math.nan}
        if self.curriculum:
            head["difficulty"] = self.env.scenario.difficulty  # type: ignore[attr-defined]
            self.curriculum.advance(ended, solved, self.recipe)
            self._set_difficulty()
        return head | row

    def evaluate(self, policy: Policy | None = None) -> Episodes:
        """Play the fixed validation episodes at full difficulty, by default greedily."""
        played = play(self.eval_env, policy or self.policies, self.config.seed)
        return Episodes.join(self.ranks.gather(played))

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to resume, in a form that any number of ranks can load."""
        self.env.observe()  # raises any pending fault, which must not get into a checkpoint
        snapshot = self.env.snapshot()
        own = snapshot["state"] | {"": self.rollout.solved}
        shards = self.ranks.gather({name: tensor.cpu() for name, tensor in own.items()})
        state = {name: torch.cat([shard[name] for shard in shards]) for name in own}
        return {
            "iteration": self.iteration,
            "solved": state.pop(""),
            "env": snapshot | {"state": state},
            "curriculum": self.curriculum and dataclasses.asdict(self.curriculum),
            "learners": [learner.state_dict() for learner in self.learners.values()],
        }

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """Continue from a `state_dict`, instead of calling `start`."""
        mine = self.ranks.shard(self.recipe.n_envs)
        rows = slice(mine.start, mine.stop)
        state = {name: tensor[rows] for name, tensor in stored["env"]["state"].items()}
        self.env.restore(stored["env"] | {"state": state})
        self.rollout.solved.copy_(stored["solved"][rows])
        self.iteration = stored["iteration"]
        self.curriculum = stored["curriculum"] and Curriculum(**stored["curriculum"])
        for learner, state in zip(self.learners.values(), stored["learners"], strict=True):
            learner.load_state_dict(state)
