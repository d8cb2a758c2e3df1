"""A substep in a world where forces matter: the rows of its contacts and joints, and their solve.

It works in float64, whatever the env's type.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from swarp._world.world import WorldConfig
from swarp.reference import contacts, geometry, joints, movers
from swarp.reference.contacts import Contacts, bound, is_round
from swarp.reference.dynamics import Drive
from swarp.reference.geometry import dot, perpendicular
from swarp.reference.solver import Rows, solve


def _take(values: Tensor, index: Tensor) -> Tensor:
    """`values` [E, K, ...] at `index` [E, C]. An index of -1 gives the last."""
    return values[torch.arange(len(index), device=index.device)[:, None], index]


class Scene:
    """The movers and their shapes, as a substep begins."""

    def __init__(self, s: Any, world: WorldConfig, m: movers.Movers) -> None:
        self.precision = 1e-6 if s.pos.dtype == torch.float32 else 1e-11
        self.softness = 1e-5 + 1e4 * torch.finfo(s.pos.dtype).eps
        s, m = _doubled(s), movers.Movers(*(each.double() for each in m))
        self.s, self.world, self.m = s, world, m
        self.shapes, n = contacts.moving_shapes(s, world), world.n_agents
        self.owner = s.layer.new_tensor([*range(n), *(n + b for b in world.part_body)]).long()
        self.alive = pad(getattr(s, "alive", s.mass == s.mass), (0, world.n_parts), value=True)
        self.moves = pad(s.max_speed > 0, (0, world.n_parts), value=True)
        self.turns = ~is_round(self.shapes) | (self.owner >= n)
        self.flies = pad(s.mass.new_tensor([a.dims == 3 for a in world.agents]), (0, world.n_parts))

    def slope(self, shape: Tensor, point: Tensor, along: Tensor) -> Tensor:
        """How far the move of each `shape` [E, C] carries its `point` `along` a direction."""
        mover = self.owner[shape]
        lever = dot(perpendicular(point - _take(self.m.pos, mover)), along[..., :2])
        third = lever / _take(self.m.gyration, mover) * _take(self.turns, shape)
        row = torch.cat(
            [along[..., :2], (third + along[..., 2] * self.flies[shape])[..., None]], -1
        )
        return row * (_take(self.moves, shape) & (shape >= 0))[..., None]

    def slopes(self, c: Contacts, along: Tensor) -> tuple[Tensor, Tensor]:
        return -self.slope(c.first, c.point, along), self.slope(c.second, c.point, along)

    def opening(self, c: Contacts, slopes: tuple[Tensor, Tensor], move: Tensor) -> Tensor:
        first, second = (_take(move, self.owner[shape]) for shape in (c.first, c.second))
        return dot(slopes[0], first) + dot(slopes[1], second)

    def jacobian(self, c: Contacts, along: Tensor) -> Tensor:
        first, second = (
            one_hot(self.owner[shape], self.world.n_movers)[..., None] * slope[:, :, None]
            for shape, slope in zip((c.first, c.second), self.slopes(c, along), strict=True)
        )
        return (first + second) * c.allowed[..., None, None]

    def material(self, c: Contacts, name: str) -> tuple[Tensor, Tensor]:
        of_bodies = getattr(self.s, f"body_{name}", self.s.mass[:, :0])
        values = torch.cat([getattr(self.s, name), of_bodies], 1)[:, self.owner]
        return _take(values, c.first), _take(values, c.second)

    def contacts(self) -> Contacts:
        lone = self.m.lone[:, self.owner, :2]
        c = contacts.find(self.s, self.world, self.shapes, lone)
        apart = (self.owner[c.first] != self.owner[c.second]) | (c.second < 0)
        movable = sum(dot(slope, slope) for slope in self.slopes(c, c.normal)) >= 1e-6
        return c._replace(allowed=c.allowed & apart & movable & _take(self.alive, c.first))

    def least_opening(self, c: Contacts, share: Tensor | float = 1.0) -> Tensor:
        """How far each contact must open, if it takes a `share` of its rebound."""
        closed = -c.gap.where(c.gap >= 0, 0.0)
        if not self.world.bounces:
            return closed
        mine, theirs = self.material(c, "restitution")
        theirs, slopes = theirs.where(c.second >= 0, c.restitution), self.slopes(c, c.normal)
        restitution = share * theirs.where(theirs > mine, mine)
        rebound = -restitution * self.opening(c, slopes, self.m.prior)
        return rebound.where(
            (rebound > 0) & (self.opening(c, slopes, self.m.lone) < closed), closed
        )

    def cornered_size(self, c: Contacts) -> Tensor:
        """The bounding radius of the smaller moving shape, or 0 if both are round."""
        ends = c.first, c.second.where(c.second >= 0, c.first)
        mine, theirs = (_take(bound(self.shapes), end) for end in ends)
        both_round = _take(is_round(self.shapes), ends[0]) & _take(is_round(self.shapes), ends[1])
        return theirs.where(theirs < mine, mine) * ~both_round

    def is_deep(self, c: Contacts) -> Tensor:
        """The envs in which a shape with corners is deep in another."""
        size = self.cornered_size(c)
        return (c.allowed & (size > 0) & (c.gap < -0.1 * size)).any(1)

    def overlap(self, c: Contacts) -> Tensor:
        gap = c.gap + 0.002 * self.cornered_size(c)
        return gap.where((gap < -5e-7) & c.allowed, 0.0)

    def tangents(self, c: Contacts) -> list[Tensor]:
        if self.world.dims == 2:
            return [pad(perpendicular(c.normal), (0, 1))]
        axes = torch.eye(3).to(c.normal)[:, None, None].expand(-1, *c.normal.shape)
        slip = torch.stack([self.opening(c, self.slopes(c, x), self.m.lone) for x in axes], -1)
        across = torch.linalg.cross(c.normal, slip)
        slips = dot(across, across) > 1e-10 * dot(slip, slip) + 1e-14
        other = torch.where(c.normal[..., 2:].abs() < 0.9, axes[2], axes[0])
        across = normalize(
            across.where(slips[..., None], torch.linalg.cross(c.normal, other)), dim=-1
        )
        return [torch.linalg.cross(across, c.normal), across]

    def joint_rows(self, move: Tensor) -> tuple[Tensor, Tensor]:
        if not self.world.joints:
            return move[:, :0, 0], move[:, None][:, :0]
        return joints.errors(self.s, self.world, self.m, move)

    @torch.no_grad()
    def gains_energy(
        self, jacobian: Tensor, linked: Tensor, impulses: Tensor, move: Tensor
    ) -> Tensor:
        """For each row, whether `impulses` do work on its island, which the `linked` rows join."""
        holds = (jacobian.any(-1) & linked[..., None]).double()
        joined = holds.mT @ holds
        for _ in range(self.world.n_movers.bit_length()):
            joined = (joined @ joined).sign()
        island = (holds @ joined).sign()
        together = (island @ holds.mT).sign()
        work = impulses * (jacobian * (self.m.prior + move)[:, None]).sum((2, 3))
        longest = self.m.free.norm(dim=-1).maximum(self.m.lone.norm(dim=-1))
        rounding: Tensor = 1e-4 * (island * longest[:, None]).amax(-1)
        return dot(together, work[:, None]) > rounding * dot(together, impulses.abs()[:, None])

    def solve(self, c: Contacts) -> tuple[Tensor, Tensor, Tensor]:
        """The moves, the nudges and the contacts' impulses, under the joints and the contacts `c`.

        An island's rebounds lose a fifth at a time while they would add energy.
        """
        linear = torch.cat([self.jacobian(c, x) for x in (c.normal, *self.tangents(c))], 1)
        error, of_joints = self.joint_rows(torch.zeros_like(self.m.free))
        k, rubbing, held = c.gap.shape[1], linear.shape[1] - c.gap.shape[1], error.shape[1]
        fifths = torch.full_like(c.gap, 5.0)
        least = pad(self.least_opening(c) * c.allowed, (0, rubbing))

        def slack(move: Tensor) -> Tensor:
            opened = (linear.flatten(2) @ move.flatten(1)[..., None])[..., 0]
            return torch.cat([opened - least, self.joint_rows(move)[0] - error], 1)

        mine, theirs = self.material(c, "friction")
        friction = ((mine + theirs.where(c.second >= 0, mine)) / 2).repeat(1, self.world.dims - 1)
        rough = (friction[:, :k] > 0).to(least).repeat(1, self.world.dims)
        rows = Rows(
            jacobian=torch.cat([linear, of_joints], 1),
            slack=slack,
            low=least.new_tensor([0] * (k + rubbing) + [-torch.inf] * held),
            high=least.new_tensor([torch.inf] * k + [0] * rubbing + [torch.inf] * held),
            friction=pad(friction.where(friction > 0, 0.0), (k, held)),
            normal=torch.arange(k + rubbing + held, device=least.device) % k,
            softness=pad(self.softness * rough, (0, held)),
        )
        move, impulses = solve(self.m, rows, self.precision)
        while (least > 0).any():
            linked = (impulses != 0) | pad(least > 0, (0, held))
            of_contacts = pad(impulses[:, : k + rubbing], (0, held))
            gains = self.gains_energy(rows.jacobian, linked, of_contacts, move)
            if not (weakened := gains[:, :k] & (least[:, :k] > 0)).any():
                break
            fifths = fifths - weakened.double()
            least = pad(self.least_opening(c, fifths / 5) * c.allowed, (0, rubbing))
            move, impulses = solve(self.m, rows, self.precision)

        nudge = self.nudge(c, 2, self.world.h)
        return move, nudge, (linear * impulses[:, : k + rubbing, None, None]).sum(1)

    def nudge(self, c: Contacts, fewest: int, seconds: float) -> Tensor:
        """The shifts that undo errors. An overlap is shared among its rivals, or the `fewest`."""
        error, of_joints = self.joint_rows(torch.zeros_like(self.m.free))
        most, per_joint = 2 * seconds, 1 / max(self.world.linkage.most_rows, 2)
        overlap, of_contacts = self.overlap(c), self.jacobian(c, c.normal)
        moved = of_contacts.any(-1)
        counts = (moved & (overlap < 0)[..., None]).sum(1, keepdim=True)
        rivals = (counts * moved).amax(-1).clamp_min(fewest)
        shifts = [overlap.clamp_min(-most) / rivals, error.clamp(-most, most) * per_joint]
        jacobian = torch.cat([of_contacts, of_joints], 1)
        shares = torch.cat(shifts, 1) / (jacobian.square().sum((2, 3)) + 1e-30)
        return -(jacobian * shares[..., None, None]).sum(1)


def _only(c: Contacts, chosen: Tensor) -> Contacts:
    """A table that is just wide enough for each env's `chosen` contacts."""
    index = chosen.int().topk(max(int(chosen.sum(1).max()), 1), 1).indices
    return Contacts(*(_take(each, index) for each in c._replace(allowed=chosen)))


def _moves(scene: Scene, c: Contacts) -> tuple[Tensor, Tensor, Tensor]:
    """Solve for the contacts that are near, and again while the moves press any other."""
    slopes, least = scene.slopes(c, c.normal), scene.least_opening(c)
    near = 0.5 * scene.m.lone.abs().amax((1, 2))[:, None] + 1e-4
    chosen = c.allowed & ((scene.opening(c, slopes, scene.m.lone) < least + near) | (c.gap < 0))
    while True:
        result = scene.solve(_only(c, chosen))
        pressed = c.allowed & ~chosen & (scene.opening(c, slopes, result[0]) < least)
        if not pressed.any():
            return result
        chosen = chosen | pressed


def _doubled(state: Any) -> Any:
    fields = vars(state).items()
    return SimpleNamespace(**{k: v.double() if v.is_floating_point() else v for k, v in fields})


def advance(
    s: Any, world: WorldConfig, before: Any, drive: Drive, command: Tensor | None
) -> Tensor:
    """Move the agents and bodies of `s`. `before` is the state before the agents' `drive`.

    This and `part` return the envs that began with a deep overlap.
    """
    m = movers.gather(s, world, before, drive, command)
    scene = Scene(s, world, m)
    c = scene.contacts()
    movers.settle(s, world, m, *(each.to(s.pos) for each in _moves(scene, c)))
    return scene.is_deep(c)


def part(s: Any, world: WorldConfig, drive: Drive) -> Tensor:
    """End a step by nudging apart what overlaps. `drive` serves for its tensors' shapes."""
    m = movers.gather(s, world, s, drive, None)
    still = torch.zeros_like(m.lone)
    scene = Scene(s, world, m._replace(free=still, lone=still, prior=still))
    c = scene.contacts()
    nudge = scene.nudge(_only(c, c.allowed & (c.gap < 0)), 1, world.dt).to(s.pos)
    movers.shift(s, world, m, still, nudge)
    if world.bodies:
        pos, axis, core, rounding = geometry.parts(s, world)
        reach = torch.stack([dot(axis.abs(), core), dot(axis.abs().flip(-1), core)], -1)
        beyond = torch.stack([-pos, pos], -1) + (reach + rounding[..., None])[..., None]
        beyond = beyond - pos.new_tensor(world.arena)[:, None]
        of_bodies = beyond.split([len(body.shapes) for body in world.bodies], 1)
        deepest = torch.stack([each.amax(1) for each in of_bodies], 1)
        s.body_pos = s.body_pos - (deepest - 1e-3).clamp(0, 2 * world.dt).diff()[..., 0]
    return scene.is_deep(c)
