"""Owns one rank's envs and networks, and trains them one iteration at a time."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from swarp.environment import Environment
from swarp.evaluation import Episodes, play
from swarp.train.actors import make_actors
from swarp.train.config import Config
from swarp.train.curriculum import Curriculum
from swarp.train.learner import Learner
from swarp.train.networks import seeded
from swarp.train.policy import TrainedPolicy
from swarp.train.ranks import Ranks
from swarp.train.recipes import Recipe
from swarp.train.rollout import Rollout, labelled

VALIDATION = 2**40
"""The global index of the first validation env. No run trains on an index so high."""

PILOT_EPISODES = 128
"""With a target, an evaluation ends after so many episodes if they fall short of it."""


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0])


def working_dtype(recipe: Recipe, device: torch.device) -> torch.dtype:
    """The dtype of the networks' arithmetic in training."""
    if recipe.precision != "auto":
        return torch.bfloat16 if recipe.precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native and recipe.network == "mlp" else torch.float32


class Trainer:
    """PPO on a resolved config. Its randomness depends on the seed, iteration and rank."""

    def __init__(self, config: Config, ranks: Ranks) -> None:
        self.config, self.ranks, self.iteration = config, ranks, 0
        self.recipe = recipe = config.hyperparameters()
        if recipe.n_envs % ranks.count or recipe.eval_episodes < ranks.count:
            raise ValueError(
                f"n_envs={recipe.n_envs} must be a multiple of the {ranks.count} ranks, and "
                f"eval_episodes={recipe.eval_episodes} no fewer"
            )
        # An env that resets itself would hide the true state in which an episode timed out.
        self.env = env = self._shard(0, recipe.n_envs, auto_reset=recipe.critic != "state")
        # Floats per env in the rollout, its normalised copies and the hidden layers over them.
        floats = recipe.steps * env.n_agents * (3 * env.obs_dim + 6 * env.act_dim + 16)
        env.settings.check_size(1, 4 * floats)
        self.eval_env = self._shard(VALIDATION, recipe.eval_episodes)
        piloted = recipe.target and ranks.count <= PILOT_EPISODES <= recipe.eval_episodes // 4
        self._pilot_env = self._shard(VALIDATION, PILOT_EPISODES) if piloted else None

        has_difficulty = isinstance(getattr(env.scenario, "difficulty", None), float)
        paced = has_difficulty and recipe.pace > 0 and config.has_success()
        self.curriculum = Curriculum(0.0) if paced else None
        env.reset()
        with seeded(_seed(config.seed, 0)):
            actors = make_actors(env, recipe)
            self.rollout = Rollout(env, actors, recipe, working_dtype(recipe, ranks.device))
            self.learners = {
                name: Learner(self.rollout, part, recipe, ranks)
                for name, part in self.rollout.parts.items()
            }
        self.policy = TrainedPolicy(actors, None if env.groups.whole else env.groups)
        self._generator = torch.Generator(ranks.device)

    def _shard(self, first: int, total: int, **settings: Any) -> Environment:
        """This rank's share of `total` envs, whose global indices start at `first`."""
        mine = self.ranks.shard(total)
        settings |= {"device": self.ranks.device, "seed": self.config.seed, "copy": False}
        return self.config.make(n_envs=len(mine), env_offset=first + mine.start, **settings)

    @property
    def env_steps(self) -> int:
        return self.iteration * self.recipe.n_envs * self.recipe.steps

    def _collect(self, stream: int) -> None:
        self._generator.manual_seed(_seed(self.config.seed, 2, stream, self.ranks.rank))
        self.rollout.collect(self._generator)

    def _update_normalizers(self) -> None:
        for normalizer, moments in self.rollout.moments():
            self.ranks.average(moments)
            normalizer.update(moments)

    def _set_difficulty(self) -> None:
        if self.curriculum:
            wanted = self.curriculum.level * self.eval_env.scenario.difficulty  # type: ignore[attr-defined]
            if wanted != self.env.scenario.difficulty:  # type: ignore[attr-defined]
                self.env.configure(difficulty=wanted)

    def start(self) -> None:
        """Initialise the observation statistics at full difficulty, then stagger the episodes."""
        self._collect(0)
        self._update_normalizers()
        self._set_difficulty()
        self.env.reset()
        for tensor in self._carried().values():
            tensor.zero_()
        self.env.state.steps = self.env.state.env_index * 7919 % self.env.max_steps

    def iterate(self) -> dict[str, float]:
        """Collect, learn and advance the curriculum. Returns the metrics, from one device read."""
        for k, part in enumerate(self.rollout.parts.values()):
            if part.pool:
                part.pool.advance(self.iteration, _seed(self.config.seed, 3, self.iteration, k))
        self._collect(self.iteration + 1)
        learned = {
            name: learner.update(self.env_steps, self._generator)
            for name, learner in self.learners.items()
        }
        metrics = self.rollout.summary() | labelled(learned)
        self._update_normalizers()
        values = torch.stack(list(metrics.values()))
        self.ranks.average(values)
        row: dict[str, float] = dict(zip(metrics, values.tolist(), strict=True))
        self.iteration += 1
        size = self.recipe.n_envs * self.recipe.steps
        ended, solved = (round(row.pop(name) * size) for name in ("ended", "solved"))
        judged = ended and self.config.has_success()
        head = {"episodes": ended, "solve_rate": solved / ended if judged else math.nan}
        if self.curriculum:
            head["difficulty"] = self.env.scenario.difficulty  # type: ignore[attr-defined]
            self.curriculum.advance(ended, solved, self.recipe)
            self._set_difficulty()
        return head | row

    def evaluate(self, policy: TrainedPolicy | None = None) -> Episodes:
        """Play the fixed validation episodes at full difficulty, by default greedily."""
        player = policy or self.policy

        def played(env: Environment) -> Episodes:
            own = play(env, player, self.config.seed, sparing=not player.memory_size)
            return Episodes.join(self.ranks.gather(own))

        if self._pilot_env and self.recipe.target:
            pilot = played(self._pilot_env)
            if pilot.solve_rate + 1 / PILOT_EPISODES < self.recipe.target:
                return pilot
        return played(self.eval_env)

    def _carried(self) -> dict[str, Tensor]:
        """Views of what one rollout hands to the next besides the env, with the envs first."""
        carried = {"solved": self.rollout.solved}
        for name, part in self.rollout.parts.items():
            if part.memory:
                by_group = part.carried.unflatten(0, (len(part.groups), -1))
                carried[f"memory of {name}"] = by_group.transpose(0, 1)
        return carried

    def _of_all_ranks(self, own: dict[str, Tensor]) -> dict[str, Tensor]:
        shards = self.ranks.gather({name: tensor.cpu() for name, tensor in own.items()})
        return {name: torch.cat([shard[name] for shard in shards]) for name in own}

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to resume, in a form that any number of ranks can load."""
        self.env.observe()  # raises any pending fault, which must not get into a checkpoint
        snapshot, state = self.env.snapshot(), self.rollout.state
        return {
            "iteration": self.iteration,
            "carried": self._of_all_ranks(self._carried()),
            "env": snapshot | {"state": self._of_all_ranks(snapshot["state"])},
            "state_normalizer": state and state.normalizer and dict(state.normalizer.state_dict()),
            "curriculum": self.curriculum and dataclasses.asdict(self.curriculum),
            "learners": [learner.state_dict() for learner in self.learners.values()],
        }

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """Continue from a `state_dict`, instead of calling `start`."""
        mine = self.ranks.shard(self.recipe.n_envs)
        rows = slice(mine.start, mine.stop)
        state = {name: tensor[rows] for name, tensor in stored["env"]["state"].items()}
        self.env.restore(stored["env"] | {"state": state})
        for name, tensor in self._carried().items():
            tensor.copy_(stored["carried"][name][rows])
        if self.rollout.state and self.rollout.state.normalizer:
            self.rollout.state.normalizer.load_state_dict(stored["state_normalizer"])
        self.iteration = stored["iteration"]
        self.curriculum = stored["curriculum"] and Curriculum(**stored["curriculum"])
        for learner, state in zip(self.learners.values(), stored["learners"], strict=True):
            learner.load_state_dict(state)
