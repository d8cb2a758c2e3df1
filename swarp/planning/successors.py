"""The successor function: applies motion primitives to batches of states."""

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
"""The most states that one call of the simulator steps."""

HEADING_BINS = 16
"""The number of headings that the default key tells apart."""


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
    """The nodes that primitives led to, their cost in steps, and whether each solved or failed.

    A primitive fails if the episode ends without success. Once the episode ends, either way, the
    cost stops counting and the node is of no further use.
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
            fractions = low.new_tensor(levels) / (bins - 1)
            action[i, :used] = low[i, :used].lerp(high[i, :used], fractions)
            if action.any():
                actions.append(action)
    return torch.stack(actions)[:, None].repeat(1, steps, 1, 1)


def stride(env: Environment) -> float:
    """The furthest that an agent goes in a step."""
    return float(env.state.max_speed.max()) * env.world.dt * env.settings.frame_skip


def coarse_state(env: Environment, nodes: Nodes, resolution: float) -> Tensor:
    """The default `[N, size]` key: rounded poses, lasting velocities, flags and steps held.

    Contact forces are left out: they are results of the last step, and no cause of the next.
    """
    state, world = nodes.state, env.world
    parts = [state[name] / resolution for name in ("pos", "body_pos") if name in state]
    for name in ("heading", "body_angle"):
        if name in state:
            parts.append((state[name] * (HEADING_BINS / math.tau)).round() % HEADING_BINS)
    for name, persists in (("vel", world.has_inertia), ("body_vel", world.bodies)):
        if persists:
            parts.append(2 * state[name] / state["max_speed"].amax(1)[:, None, None])
    if world.has_shaped_agents and world.has_inertia:
        parts.append(2 * state["spin"] * state["radius"] / state["max_speed"].amax(1)[:, None])
    if "attitude" in state:
        parts.append(4 * state["attitude"])
    parts += [state[name] for name in ("held", "alive", "joint_engaged") if name in state]
    declared = (state[name] for name in env.scenario.declared if name in state)
    parts += [field for field in declared if field.dtype == torch.bool]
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
        self.changing: set[str] = set()  # the fields that any step so far has written

    def twin(self, n_envs: int) -> Environment:
        """An env of the same scenario, which ends on success and never resets."""
        if n_envs not in self._twins or self._twins[n_envs].scenario is not self.env.scenario:
            own = {"n_envs": n_envs, "auto_reset": False, "end_on_success": True, "copy": True}
            settings = self.env.settings.options() | own
            self._twins[n_envs] = Environment(self.env.scenario, **settings)
        return self._twins[n_envs]

    def _apply(self, state: dict[str, Tensor], rows: Tensor, chosen: Tensor) -> list[Any]:
        # Pad the batch to a power of two with its last row, so that a few envs serve all calls.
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
            envs, codes = problem[rows[faulty]].tolist(), state["fault"][faulty].tolist()
            causes = next(iter(self._twins.values())).runtime.backend.causes
            raise SimulationError.of(dict(zip(envs, codes, strict=True)), None, causes)
        return Moves(Nodes(state, obs, problem[rows]), cost, solved, failed)
