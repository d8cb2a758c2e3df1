"""The base class of the oracles, which runs a whole step or reset in plain torch."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from swarp._compiler.module import building
from swarp._core import streams
from swarp._core.errors import Fault
from swarp._core.fields import Role
from swarp._engine.backend import Backend, Tensors
from swarp._engine.buffers import Batch
from swarp._engine.layout import Layout
from swarp._engine.observations import observations
from swarp._engine.program import roots, translator_for
from swarp._runtime.wrappers.base import joined
from swarp._world.world import WorldConfig
from swarp.reference import dynamics, projection, rigid
from swarp.reference.geometry import all_beyond, from_obstacles, from_parts, length
from swarp.reference.wall_grid import nearest_grid_wall


class Oracle(Backend):
    """A scenario in plain torch. Subclasses implement `start`, `judge` and `observe`.

    Each takes `s`, whose attributes are the state's tensors. To change the state, assign to those
    attributes; never change a tensor in place.
    """

    def __init__(self, layout: Layout, batch: Batch, catalogue: Tensors) -> None:
        super().__init__(layout, batch, catalogue)
        self._drawn_parameters: set[str] = set()
        sample = {name: buffer[:1] for name, buffer in self.buffers.items()}
        self.obs_dims = tuple(part.shape[-1] for part in self._group_obs(SimpleNamespace(**sample)))

    @cached_property
    def obs_slices(self) -> tuple[Mapping[str, slice], ...]:  # type: ignore[override]
        """The names that the scenario's own `observe` gives, which the oracle must follow."""
        host = roots(self.layout, "phased", auto_reset=False)
        with building():
            return tuple(
                slices for _, slices in observations(self.layout, translator_for(self.layout, host))
            )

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
        """The velocities [E, B, 2 or 3] of the bodies; only those of scripted bodies are used."""
        return torch.zeros_like(s.body_vel)

    def judge(self, s: Any, before: Any) -> tuple[Tensor, Tensor, Tensors]:
        """Update the task state after the world has moved. Returns reward, success and info."""
        raise NotImplementedError

    def terminated(self, s: Any, success: Tensor) -> Tensor:
        return success.clone()

    def script(self, s: Any) -> Tensor:
        """Actions [E, A, act_dim]; only those of scripted agents are used."""
        raise NotImplementedError

    def observe(self, s: Any) -> Tensor | list[Tensor]:
        """The observations of all agents, or of each group."""
        raise NotImplementedError

    def draw(
        self, s: Any, i: int, draw: int, half: Tensor | float, fits: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Rejection-sample a point [E, 2] within ±`half` that `fits`, from entity `i`'s stream."""
        point = torch.zeros_like(s.pos[:, 0, :2])
        pending = torch.ones_like(s.steps, dtype=torch.bool)
        for attempt in range(1000):
            candidate = signed_square(s, i, draw + 65536 * attempt) * half
            point = torch.where(pending[:, None], candidate, point)
            pending = pending & ~fits(candidate)
            if not pending.any():
                break
        s.fault = s.fault.masked_fill(pending, Fault.SPAWN)
        return point

    def draw_apart(self, s: Any, points: Tensor, draw: int, half: float, spacing: float) -> Tensor:
        """Draw each of `points` [E, K, 2] in turn, at least `spacing` from those before it."""
        for k in range(points.shape[1]):
            fits = partial(all_beyond, points[:, :k], distance=spacing)
            points = put(points, k, self.draw(s, k, draw, half, fits))
        return points

    def is_free(self, s: Any, i: int, p: Tensor, earlier: Tensor) -> Tensor:
        """Whether agent `i` at `p` is half its radius clear of shapes and `earlier` agents."""
        margin = 1.5 * s.radius[:, i, None]
        from_agents = length(earlier[:, :i, :2] - p[:, None]) - s.radius[:, :i]
        shapes = (from_obstacles(s, p[:, None]), from_parts(s, self.world, p[:, None]))
        gaps = torch.cat([from_agents, *(distances[:, 0] for _, distances in shapes)], 1)
        if self.world.wall_grid:
            gaps = torch.cat([gaps, nearest_grid_wall(s, self.world, p[:, None])[1]], 1)
        return torch.all(gaps >= margin, 1)

    def place(self, s: Any, i: int, fits: Callable[[int, Tensor], Tensor] | None = None) -> None:
        """Put agent `i` at a random point `p` that is free and, if given, where `fits(i, p)`."""

        def allowed(p: Tensor) -> Tensor:
            free = self.is_free(s, i, p, s.pos)
            return free & fits(i, p) if fits else free

        half = s.pos.new_tensor(self.world.extent) - s.radius[:, i, None]
        spot = self.draw(s, i, streams.SPAWN_DRAW, half, allowed)
        s.pos = put(s.pos, i, torch.cat([spot, s.radius[:, i, None]], 1)[:, : self.world.dims])

    def place_agents(self, s: Any, fits: Callable[[int, Tensor], Tensor] | None = None) -> None:
        for i in range(self.world.n_agents):
            self.place(s, i, fits)

    def hold(self, s: Any, condition: Tensor) -> Tensor:
        """Count `condition`'s steps in a row in `s.held`. Returns where it is `hold_steps`."""
        s.held = (s.held + 1).clamp_max(self.task.hold_steps) * condition
        return torch.ge(s.held, self.task.hold_steps)

    def bonus(self, s: Any, success: Tensor) -> Tensor:
        """The task's `success_bonus` [E, 1] in the envs that succeeded, and 0 in the others.

        Where a torch hook has overruled `success`, its verdict counts.
        """
        if hasattr(s, "_overruled"):
            success = s._final_success.where(s._overruled, success)
        return success[:, None].to(s.pos).mul(self.task.success_bonus)

    def drawn(self) -> set[str]:
        return {field.name for field in self.layout.with_role(Role.STATE)} | self._drawn_parameters

    def _group_obs(self, s: Any) -> list[Tensor]:
        seen = self.observe(s)
        if isinstance(seen, list):
            return seen
        return [seen[:, first:stop] for first, _, stop in self.world.spans]

    def _noisy_obs(self, s: Any) -> Tensor:
        parts = self._group_obs(s)
        if self.task.observation_noise is not None:
            for g, (first, _, stop) in enumerate(self.world.spans):
                agents, width = torch.arange(first, stop)[:, None], parts[g].shape[2]
                noise = streams.gaussians(s, agents, -1024 - torch.arange(0, width, 2))
                parts[g] = parts[g] + self.task.observation_noise * noise.flatten(2)[..., :width]
        obs = joined(parts)
        return obs.where(s.alive[..., None], 0.0) if self.world.alive_mask else obs

    def _reset(self, s: Any, mask: Tensor) -> None:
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
            count = self.layout.kernel_settings.n_starts
            uniform = streams.unit_square(new, 0, -1023)[:, 0]
            row = (uniform * count).long().clamp_max(int(count) - 1)
            vars(new).update({name: rows[row] for name, rows in self.catalogue.items()})
            new.start_index = row.int()
        drawn = {name for name, tensor in vars(new).items() if tensor is not old[name]}
        self._drawn_parameters |= drawn
        for name in drawn:
            setattr(s, name, getattr(s, name).index_copy(0, envs, getattr(new, name)))

    def _decode(self, s: Any, choices: Tensor) -> Tensor:
        """The continuous actions that discrete `choices` stand for; NaN for one out of range."""
        world, space, rows = self.world, self.layout.action_space, []
        for i, (agent, counts) in enumerate(zip(world.agents, space.choices, strict=True)):
            choice, values = choices[:, i], s.pos.new_zeros(len(choices), world.act_dim)
            if space.flattened and counts:
                total = math.prod(counts)
                levels = torch.stack(torch.unravel_index(choice.clamp(0, total - 1), counts), -1)
                choice = levels.masked_fill(((choice < 0) | (choice >= total))[:, None], -1)
            for k, count in enumerate(counts):
                valid = (choice[:, k] >= 0) & (choice[:, k] < count)
                level = choice[:, k].to(values).where(valid, torch.nan)
                if k < len(agent.actions):
                    high = getattr(s, agent.actions[k][0])[:, i].detach()
                    low = -high * agent.actions[k][1]
                    values[:, k] = low + (high - low) * level / (space.bins - 1)
                elif world.channel and world.channel.discrete:
                    symbols = torch.arange(count, device=level.device)
                    values[:, k : k + count] = 1 - (level[:, None] - symbols).abs().clamp_max(1)
                else:
                    values[:, k] = 2 * level / (space.bins - 1) - 1
            rows.append(values)
        return torch.stack(rows, 1)

    def _move(self, s: Any, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Move the world through a step. Returns the envs with a bad action, and `unconverged`."""
        world, short = self.world, torch.zeros_like(s.steps, dtype=torch.bool)
        command = self.steer(s) if any(world.scripted) else None
        if any(group.scripted for group in world.groups):
            controlled = [i < stop for first, stop, end in world.spans for i in range(first, end)]
            actions = actions.where(actions.new_tensor(controlled).bool()[:, None], self.script(s))
        bad_message = dynamics.speak(s, world, actions) if world.channel else False
        for name in ("contact_force", "body_contact_force") if world.uses_solver else ():
            if hasattr(s, name):
                setattr(s, name, torch.zeros_like(getattr(s, name)))
        for _ in range(world.n_substeps):
            before = SimpleNamespace(**vars(s))
            drive, bad = dynamics.drive(s, world, actions, self.task.action_noise)
            if world.uses_solver:
                short |= rigid.advance(s, world, before, drive, command)
            else:
                projection.resolve(s, world, drive.move)
        if world.has_corners:
            short |= rigid.part(s, world, drive)
        return bad | bad_message, short

    def _step(self, s: Any, given: Tensor) -> Tensors:
        before = SimpleNamespace(**vars(s))
        actions = given if given.is_floating_point() else self._decode(s, given)
        bad_action, short = self._move(s, actions)
        s.steps = s.steps + 1
        reward, success, info = self.judge(s, before)
        if self.world.alive_mask:
            reward = reward.where(before.alive, 0.0)
        checked = torch.cat([reward[..., None], s.pos, before.vel], -1)
        s.fault = s.fault.masked_fill(bad_action, Fault.ACTION)
        s.fault = s.fault.masked_fill(~checked.isfinite().flatten(1).all(1), Fault.STATE)
        ended = self.terminated(s, success & bool(self.layout.kernel_settings.ends_on_success))
        timed_out = s.steps >= s.max_steps
        outputs = {"rewards": reward, "succeeded": success, "ended": ended, "timed_out": timed_out}
        if self.world.alive_mask:
            outputs["alive_after"] = s.alive.clone()
        if self.world.uses_solver:
            info = info | {"unconverged": short}
        keys = self.layout.kernel_settings.info_keys
        return outputs | {key: value for key, value in info.items() if keys is None or key in keys}

    def pure(
        self, plan: str, state: Mapping[str, Tensor], given: Tensor
    ) -> tuple[Tensors, Tensors]:
        s = SimpleNamespace(**state)
        outputs = {}
        if plan == "step":
            outputs = self._step(s, given)
        else:
            self._reset(s, given)
        outputs["obs"] = self._noisy_obs(s)
        return {name: new for name, new in vars(s).items() if new is not state[name]}, outputs


def signed_square(s: Any, entity: Tensor | int, draw: int) -> Tensor:
    """Like `streams.unit_square`, but uniform over [-1, 1)²."""
    return 2 * streams.unit_square(s, entity, draw) - 1


def put(values: Tensor, i: int, value: Tensor) -> Tensor:
    """A copy of `values` [E, K, ...] with entry `i` of each env replaced."""
    return values.select_scatter(value, 1, i)
