"""The base of the oracles: a whole step in plain torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from swarp import streams
from swarp.config import WorldConfig
from swarp.engine.backend import Backend, Tensors
from swarp.engine.buffers import Batch
from swarp.engine.layout import Layout
from swarp.errors import Fault
from swarp.fields import Role
from swarp.reference import bodies, contacts, dynamics
from swarp.reference.geometry import from_obstacles, from_parts, length
from swarp.reference.tiles import nearest_tile


class Oracle(Backend):
    """A scenario in torch. Subclasses give `start`, `judge` and `observe`.

    Each takes `s`, whose attributes are the state's tensors. They replace those attributes, and
    never change a tensor in place.
    """

    def __init__(self, layout: Layout, batch: Batch, catalogue: Tensors) -> None:
        super().__init__(layout, batch, catalogue)
        self._drawn_parameters: set[str] = set()
        sample = {name: buffer[:1] for name, buffer in self.buffers.items()}
        self.obs_dim = self.observe(SimpleNamespace(**sample)).shape[-1]

    @property
    def task(self) -> Any:
        """The scenario, for its options."""
        return self.layout.scenario

    @property
    def world(self) -> WorldConfig:
        return self.layout.world

    def start(self, s: Any) -> None:
        """Draw the start of an episode in every env of `s`."""
        raise NotImplementedError

    def steer(self, s: Any) -> Tensor:
        """The velocities [E, B, 2 or 3] of the bodies; only the scripted ones' count."""
        return torch.zeros_like(s.body_vel)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, Tensors]:
        """Update the task state after the world has moved. Returns reward, success and info."""
        raise NotImplementedError

    def terminated(self, s: Any, success: Tensor) -> Tensor:
        return success.clone()

    def observe(self, s: Any) -> Tensor:
        raise NotImplementedError

    def draw(
        self, s: Any, i: int, draw: int, half: Tensor | float, fits: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """For each env, the first point [E, 2] of entity `i`'s sequence that `fits`."""
        point = torch.zeros_like(s.pos[:, 0, :2])
        pending = torch.ones_like(s.steps, dtype=torch.bool)
        for attempt in range(1000):
            offer = (2 * streams.unit_square(s, i, draw + 65536 * attempt) - 1) * half
            point = torch.where(pending[:, None], offer, point)
            pending = pending & ~fits(offer)
            if not pending.any():
                break
        s.fault = s.fault.masked_fill(pending, Fault.SPAWN)
        return point

    def roomy(self, s: Any, i: int, p: Tensor, earlier: Tensor) -> Tensor:
        """Whether agent `i` at `p` is half its radius clear of shapes and `earlier` agents."""
        margin = 1.5 * s.radius[:, i, None]
        from_agents = length(earlier[:, :i, :2] - p[:, None]) - s.radius[:, :i]
        shapes = (from_obstacles(s, p[:, None]), from_parts(s, self.world, p[:, None]))
        gaps = torch.cat([from_agents, *(distances[:, 0] for _, distances in shapes)], 1)
        if self.world.wall_grid:
            gaps = torch.cat([gaps, nearest_tile(s, self.world, p[:, None])[1]], 1)
        return torch.all(gaps >= margin, 1)

    def place(self, s: Any, i: int) -> None:
        """Put agent `i` anywhere that is free."""
        half = s.pos.new_tensor(self.world.arena) - s.radius[:, i, None]
        spot = self.draw(s, i, 0, half, lambda p: self.roomy(s, i, p, s.pos))
        s.pos = put(s.pos, i, torch.cat([spot, s.radius[:, i, None]], 1)[:, : self.world.dims])

    def drawn(self) -> set[str]:
        return {field.name for field in self.layout.with_role(Role.STATE)} | self._drawn_parameters

    def _sense(self, s: Any) -> Tensor:
        obs = self.observe(s)
        if self.task.observation_noise is None:
            return obs
        agents, draws = (
            torch.arange(obs.shape[1])[:, None],
            -1024 - torch.arange(0, obs.shape[2], 2),
        )
        noise = streams.gaussians(s, agents, draws).flatten(2)[..., : obs.shape[2]]
        noisy: Tensor = obs + self.task.observation_noise * noise
        return noisy

    def _restart(self, s: Any, mask: Tensor) -> None:
        envs = mask.nonzero().flatten()
        if not len(envs):
            return
        old = {name: tensor.detach()[envs] for name, tensor in vars(s).items()}
        new = SimpleNamespace(**old)
        for field in self.layout.with_role(Role.STATE):
            setattr(new, field.name, torch.zeros_like(old[field.name]))
        new.episode = new.episode + 1
        new.episode_key = streams.episode_key(new)
        dynamics.begin(new, self.world)
        self.start(new)
        if self.catalogue:
            count = self.layout.interface.n_starts
            pick = (
                (streams.unit_square(new, 0, -1023)[:, 0] * count).long().clamp_max(int(count) - 1)
            )
            vars(new).update(
                {name: rows[pick] for name, rows in self.catalogue.items()}, start_index=pick.int()
            )
        drawn = {name for name, tensor in vars(new).items() if tensor is not old[name]}
        self._drawn_parameters |= drawn
        for name in drawn:
            setattr(s, name, getattr(s, name).index_copy(0, envs, getattr(new, name)))

    def _decode(self, s: Any, choices: Tensor) -> Tensor:
        bins, rows = self.layout.interface.action_bins, []
        for i, agent in enumerate(self.world.agents):
            used, choice = len(agent.actions), choices[:, i]
            if choice.ndim == 1:
                levels = torch.stack(
                    torch.unravel_index(choice.clamp(0, bins**used - 1), (bins,) * used), -1
                )
                choice = levels.masked_fill(((choice < 0) | (choice >= bins**used))[:, None], -1)
            high = torch.stack([getattr(s, name)[:, i] for name, _ in agent.actions], -1).detach()
            low = -high * high.new_tensor([signed for _, signed in agent.actions])
            values = low + (high - low) * choice[:, :used] / (bins - 1)
            values = values.masked_fill(
                (choice[:, :used] < 0) | (choice[:, :used] >= bins), torch.nan
            )
            rows.append(torch.nn.functional.pad(values, (0, self.world.act_dim - used)))
        return torch.stack(rows, 1)

    def _step(self, s: Any, given: Tensor) -> Tensors:
        actions = given if given.is_floating_point() else self._decode(s, given)
        before = SimpleNamespace(**vars(s))
        command = self.steer(s) if any(self.world.scripted) else None
        for _ in range(self.world.substeps):
            move, bad_action = dynamics.drive(s, self.world, actions, self.task.action_noise)
            contacts.resolve(s, self.world, move, bodies.advance(s, self.world, move, command))
        s.steps = s.steps + 1
        reward, success, info = self.judge(s, before)
        checked = torch.cat([reward[..., None], s.pos, before.vel], -1)
        s.fault = s.fault.masked_fill(bad_action, Fault.ACTION)
        s.fault = s.fault.masked_fill(~checked.isfinite().flatten(1).all(1), Fault.STATE)
        ended = self.terminated(s, success & bool(self.layout.interface.ends_on_success))
        timed_out = s.steps >= s.max_steps
        outputs = {"rewards": reward, "succeeded": success, "ended": ended, "timed_out": timed_out}
        keys = self.layout.interface.info_keys
        return outputs | {
            name: value for name, value in info.items() if keys is None or name in keys
        }

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        s = SimpleNamespace(**state)
        outputs = {}
        if plan == "step":
            outputs = self._step(s, given)
        else:
            s.fault = s.fault.masked_fill(given, 0)
            self._restart(s, given)
        outputs["obs"] = self._sense(s)
        return {name: new for name, new in vars(s).items() if new is not state[name]}, outputs


def put(values: Tensor, i: int, value: Tensor) -> Tensor:
    """A copy of `values` [E, K, ...] with entry `i` of each env replaced."""
    return values.select_scatter(value, 1, i)
