"""Batches of states, and where motion primitives lead from them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from swarp._core.errors import SimulationError
from swarp._core.options import check_range, coerce
from swarp.environment import Environment

MAX_PRIMITIVES = 4096
MAX_BATCH = 2**14
"""States that one call of the simulator steps."""

TURNS = 16
"""Headings that the default key tells apart."""


@dataclass(frozen=True)
class Nodes:
    """States, with their observations and the env whose problem each belongs to."""

    state: dict[str, Tensor]
    obs: Tensor
    problem: Tensor

    @classmethod
    def of(cls, env: Environment) -> Nodes:
        """A copy of each env's present state."""
        obs = env.observe().detach().clone()
        return cls(env.snapshot()["state"], obs, torch.arange(env.n_envs, device=env.device))

    def __len__(self) -> int:
        return len(self.problem)

    def __getitem__(self, rows: Tensor) -> Nodes:
        state = {name: tensor[rows] for name, tensor in self.state.items()}
        return Nodes(state, self.obs[rows], self.problem[rows])


@dataclass(frozen=True)
class Moves:
    """Where primitives led, in how many steps, and whether each succeeded or ended otherwise.

    One that ends the episode stops counting there, and its node is of no further use.
    """

    nodes: Nodes
    cost: Tensor
    solved: Tensor
    failed: Tensor


def held_actions(env: Environment, steps: int = 4, bins: int = 3) -> Tensor:
    """`[K, steps, n_agents, act_dim]` primitives: one agent holds one action, and the rest idle.

    Each slot of an action takes `bins` values over its bounds. Standing still is left out.
    """
    check_range("steps", coerce("steps", steps, int), least=1, most=1024)
    check_range("bins", coerce("bins", bins, int), least=2)
    if not env.action_space.continuous:
        raise ValueError("these primitives are continuous: give your own for discrete actions")
    if (count := sum(bins**used for used in env.world.slots)) > MAX_PRIMITIVES:
        raise ValueError(f"that is {count} primitives, and the most is {MAX_PRIMITIVES}")
    (low, high), actions = env.action_bounds, []
    for i, used in enumerate(env.world.slots):
        for levels in itertools.product(range(bins), repeat=used):
            action = torch.zeros_like(low)
            action[i, :used] = low[i, :used].lerp(
                high[i, :used], low.new_tensor(levels) / (bins - 1)
            )
            actions += [action] if action.any() else []
    return torch.stack(actions)[:, None].repeat(1, steps, 1, 1)


def stride(env: Environment) -> float:
    """The furthest that an agent goes in a step."""
    return float(env.state.max_speed.max()) * env.world.dt * env.settings.frame_skip


def coarse_state(env: Environment, nodes: Nodes, resolution: float) -> Tensor:
    """`[N, size]` integers: poses and any inertia, rounded, and the task's flags."""
    state, world = nodes.state, env.world
    parts = [state[name] / resolution for name in ("pos", "body_pos") if name in state]
    for name in ("heading", "body_angle"):
        parts += [(state[name] * (TURNS / math.tau)).round() % TURNS] if name in state else []
    moving = ["vel"] * world.has_inertia + ["body_vel"] * bool(world.bodies)
    parts += [2 * state[name] / state["max_speed"].amax(1)[:, None, None] for name in moving]
    parts += [4 * state["attitude"]] if "attitude" in state else []
    parts += [
        state[n] for n in env.scenario.declared if n in state and state[n].dtype == torch.bool
    ]
    return torch.cat([part.float().round().long().reshape(len(nodes), -1) for part in parts], 1)


class Simulator:
    """Steps any number of states of one env's scenario."""

    def __init__(self, env: Environment, primitives: Any) -> None:
        self.env, self._twins = env, dict[int, Environment]()
        self.primitives = primitives = torch.as_tensor(primitives, device=env.device).detach()
        action = list(env.action_space.shape)
        if list(primitives.shape[2:]) != action or not primitives.numel():
            raise ValueError(
                f"primitives must have shape [K, steps, *{action}], got {list(primitives.shape)}"
            )
        if not primitives.isfinite().all():
            raise ValueError("primitives must be finite")
        self.changing: set[str] = set()

    def twin(self, n_envs: int) -> Environment:
        """An env of the same scenario, which ends on success and never resets."""
        if n_envs not in self._twins or self._twins[n_envs].scenario is not self.env.scenario:
            own = {"n_envs": n_envs, "auto_reset": False, "end_on_success": True, "copy": True}
            self._twins[n_envs] = Environment(
                self.env.scenario, **self.env.settings.options() | own
            )
        return self._twins[n_envs]

    def _apply(self, state: dict[str, Tensor], rows: Tensor, chosen: Tensor) -> list[Any]:
        # A few sizes serve all calls, so a batch is padded with its own last row.
        count = len(rows)
        padded = torch.arange(max(64, 1 << (count - 1).bit_length()), device=rows.device)
        padded = padded.clamp_max(count - 1)
        twin, state = self.twin(len(padded)), {k: v[rows[padded]] for k, v in state.items()}
        playing = torch.ones_like(padded, dtype=torch.bool)
        cost, solved = torch.zeros_like(padded), ~playing
        for actions in self.primitives[chosen[padded]].unbind(1):
            new, (obs, _, terminated, truncated, info) = twin.pure_step(state, actions)
            self.changing |= {name for name in new if new[name] is not state[name]}
            state, cost, solved = new, cost + playing, solved | (playing & info["success"])
            playing = playing & ~(solved | terminated | truncated)
        results = obs, cost, solved, ~(playing | solved)
        return [{k: v[:count] for k, v in state.items()}, *(tensor[:count] for tensor in results)]

    @torch.no_grad()
    def apply(
        self, state: dict[str, Tensor], problem: Tensor, rows: Tensor, chosen: Tensor
    ) -> Moves:
        """Play primitive `chosen[n]` from row `rows[n]` of `state`."""
        batches = zip(rows.split(MAX_BATCH), chosen.split(MAX_BATCH), strict=True)
        states, *columns = zip(*(self._apply(state, *batch) for batch in batches), strict=True)
        state = {name: torch.cat([part[name] for part in states]) for name in state}
        obs, cost, solved, failed = map(torch.cat, columns)
        if len(faulty := state["fault"].nonzero().flatten()):
            faults = zip(
                problem[rows[faulty]].tolist(), state["fault"][faulty].tolist(), strict=True
            )
            raise SimulationError.of(dict(faults), None)
        return Moves(Nodes(state, obs, problem[rows]), cost, solved, failed)
