"""Rigid bodies over one substep, with every contact of every shape in dense tables.

A move here is x, y and an angle, with a true mass matrix.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from swarp._world.world import WorldConfig
from swarp.reference import geometry
from swarp.reference.geometry import Shapes, dot, from_parts, length, may_touch, perpendicular
from swarp.reference.manifold import manifold


class Parts(NamedTuple):
    """Each body's shape as each agent sees it [E, A, P], at its nearest point."""

    normal: Tensor
    distance: Tensor
    move: Tensor
    friction: Tensor  # [E, P]


class Contacts(NamedTuple):
    """[E, P, C]: the contacts of each shape with agents, or with fixed shapes."""

    point: Tensor
    normal: Tensor
    gap: Tensor
    theirs: Tensor
    friction: Tensor
    allowed: Tensor


def _jacobian(arm: Tensor, along: Tensor) -> Tensor:
    arm, along = torch.broadcast_tensors(arm, along)
    return torch.cat([along, dot(perpendicular(arm), along)[..., None]], -1)


class Solver:
    def __init__(self, s: Any, world: WorldConfig) -> None:
        self.s, self.world, self.owner = s, world, list(world.part_body)
        self.shapes = geometry.parts(s, world)
        self.scale = pad(s.body_gyration[..., None], (2, 0), value=1.0)
        self.inertia = s.body_mass[..., None] * self.scale**2
        self.membership = one_hot(torch.tensor(self.owner)).to(s.pos)
        self.centre = s.body_pos[:, self.owner, None]

    def by_body(self, values: Tensor) -> Tensor:
        """Sums [E, B, ...] of `values` [E, P, C, ...]."""
        return torch.einsum("pb,epc...->eb...", self.membership, values)

    def capped(self, move: Tensor, time: float) -> Tensor:
        return geometry.shorten(move * self.scale, self.s.body_max_speed * time) / self.scale

    def bumped(self, free: Tensor) -> Tensor:
        """`free`, after one impulse between each pair of shapes."""
        s, owner = self.s, self.owner
        normal, points, gaps = manifold(self.shapes.unsqueeze(2), self.shapes.unsqueeze(1))
        pos, move, inertia = s.body_pos[:, owner], free[:, owner], self.inertia[:, owner]

        def response(point: Tensor, along: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            first, second = (
                _jacobian(point - pos[:, :, None], along),
                _jacobian(point - pos[:, None], along),
            )
            closing = dot(first, move[:, :, None]) - dot(second, move[:, None])
            by_first, by_second = first / inertia[:, :, None], second / inertia[:, None]
            return closing, dot(first, by_first) + dot(second, by_second), by_first, by_second

        excess = torch.stack([response(p, normal)[0] for p in points.unbind(-2)], -1) - gaps
        counted = may_touch(s, self.world, "part_", "part_") & (
            self.membership @ self.membership.T == 0
        ).triu(1)
        excess = excess.relu() * (counted & (excess.relu().sum(-1) >= 1e-12))[..., None]
        weights = excess / excess.sum(-1, keepdim=True).clamp_min(1e-12)
        point = (points * weights[..., None]).sum(-2)
        _, mobility, push_first, push_second = response(point, normal)
        push = dot(weights, excess) / mobility
        sliding, mobility, rub_first, rub_second = response(point, perpendicular(normal))
        friction = s.body_friction[:, owner]
        most = push * (friction[:, None] + friction[..., None]) / 2
        rub = (sliding / mobility).clamp(-most, most) * (most > 0)
        push, rub = push[..., None], rub[..., None]
        gained = (push * push_second + rub * rub_second).transpose(1, 2)
        return free + self.by_body(gained - push * push_first - rub * rub_first)

    def with_agents(self, moves: Tensor) -> Contacts:
        s = self.s
        normal, distance = (part.transpose(1, 2) for part in from_parts(s, self.world, s.pos))
        point = s.pos[:, None, :, :2] - normal * distance[..., None]
        friction = (s.body_friction[:, self.owner, None] + s.friction[:, None]) / 2
        gap = distance - s.radius[:, None]
        return Contacts(
            point,
            normal,
            gap,
            moves[:, None, :, :2],
            friction,
            may_touch(s, self.world, "part_", ""),
        )

    def with_fixed(self) -> Contacts:
        s, (x, y) = self.s, self.world.arena
        pos = s.pos.new_tensor([[-3 * x, 0], [3 * x, 0], [0, -3 * y], [0, 3 * y]]).expand(
            len(s.pos), 4, 2
        )
        axis, core = (pos.new_tensor(pair).expand_as(pos) for pair in ((1, 0), (2 * x, 2 * y)))
        walls = Shapes(pos, axis, core, torch.zeros_like(pos[..., 0]))
        fixed = Shapes(
            *(torch.cat(pair, 1) for pair in zip(walls, geometry.obstacles(s), strict=True))
        )
        normal, points, gaps = manifold(self.shapes.unsqueeze(2), fixed.unsqueeze(1))
        allowed = pad(
            may_touch(s, self.world, "part_", "obstacle_"), (4, 0), value=True
        ).repeat_interleave(2, 2)
        normal, friction = normal.repeat_interleave(2, 2), s.body_friction[:, self.owner, None]
        return Contacts(
            points.flatten(2, 3),
            normal,
            gaps.flatten(2),
            torch.zeros_like(normal),
            friction,
            allowed,
        )

    def springs(
        self, c: Contacts, mass: Tensor, move: Tensor, rubbing: bool, stop: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The Hessian [E, B, 3, 3] and right side [E, B, 3] of the contacts that `move` presses.

        `stop` is the mass with which each also resists any advance.
        """
        move, tangent = move[:, self.owner, None], perpendicular(c.normal)
        j, room = _jacobian(c.point - self.centre, c.normal), c.gap + dot(c.normal, c.theirs)
        excess = torch.where(c.allowed, dot(j, move) - room, 0.0).relu()
        rows = [(j, room, mass * (excess > 0))]
        if stop is not None:
            rows.append((j, torch.zeros_like(room), stop * (c.allowed & (dot(j, move) > 0))))
        if rubbing:
            t, along = _jacobian(c.point - self.centre, tangent), dot(tangent, c.theirs)
            most = c.friction * mass * excess
            slip = (dot(t, move) - along).abs() - most * dot(
                t, t / self.inertia[:, self.owner, None]
            )
            slides = slip * mass > most
            rows.append(
                (
                    t,
                    along,
                    torch.where(slides, most / torch.where(slides, slip, 1.0), mass) * (most > 0),
                )
            )
        hessian = sum(k[..., None, None] * j[..., None] * j[..., None, :] for j, _, k in rows)
        right = sum((k * target)[..., None] * j for j, target, k in rows)
        return self.by_body(torch.as_tensor(hessian)), self.by_body(torch.as_tensor(right))

    def free(self, command: Tensor | None) -> Tensor:
        """The moves [E, B, 3] before agents, fixed shapes and joints have a say."""
        s, world, h = self.s, self.world, self.world.h
        falling = s.body_vel + h * s.body_vel.new_tensor(world.planar_gravity or 0.0)
        velocity = torch.cat([falling, s.body_spin[..., None]], -1) / (
            1 + h * s.body_drag[..., None]
        )
        if command is not None:
            scripted = velocity.new_tensor(world.scripted).bool()[:, None]
            velocity = torch.where(scripted, pad(command, (0, 3 - command.shape[-1])), velocity)
        return self.bumped(self.capped(velocity, 1.0) * h)

    def pressed(
        self, agents: Contacts, fixed: Contacts, move: Tensor, rubbing: bool
    ) -> tuple[Tensor, Tensor]:
        """The springs of both kinds of contact."""
        s = self.s
        depth = (-agents.gap / s.radius[:, None] - 0.01).clamp(0.0, 0.1)
        trapping = 1000 * depth * (s.body_mass[:, self.owner, None] + s.mass[:, None])
        soft, pull = self.springs(agents, s.mass[:, None], move, rubbing, trapping)
        heavy = 1000 * (s.body_mass + soft[..., 0, 0] + soft[..., 1, 1])
        hard, stop = self.springs(fixed, heavy[:, self.owner, None], move, rubbing)
        return soft + hard, pull + stop

    def moves(self, agent_moves: Tensor, command: Tensor | None) -> Tensor:
        s, world, h = self.s, self.world, self.world.h
        move = free = self.free(command)
        agents, fixed = self.with_agents(agent_moves), self.with_fixed()
        for rubbing in (False, False, True):
            stiffness, pull = self.pressed(agents, fixed, move, rubbing)
            hessian = torch.diag_embed(self.inertia) + stiffness
            move = torch.linalg.solve(hessian, self.inertia * free + pull)
        effort = dot(move, (hessian @ move[..., None])[..., 0]) / s.body_mass
        braking = s.body_table_friction * world.gravity * h**2 * length(move * self.scale)
        move = self.capped(move * (1 - braking / (effort + 1e-18)).relu()[..., None], h)
        pressed = self.pressed(agents, fixed, free, False)[0]
        touching = pressed[..., 0, 0] + pressed[..., 1, 1] > 0
        return move * torch.where(touching, self.safe_share(move, agents, fixed), 1.0)[..., None]

    def safe_share(self, move: Tensor, agents: Contacts, fixed: Contacts) -> Tensor:
        """How much [E, B] of `move` turns little enough and goes into nothing too far."""
        r = self.s.radius[:, None]
        leaving = dot(agents.normal, agents.theirs) * (agents.gap > -0.01 * r)
        shares = []
        for c, slack in ((agents, torch.where(leaving > r / 2, leaving, r / 2)), (fixed, 5e-4)):
            toward = dot(_jacobian(c.point - self.centre, c.normal), move[:, self.owner, None])
            room = (c.gap + slack).relu()
            over = c.allowed & (toward > room + 1e-9)
            shares.append(torch.where(over, room / torch.where(over, toward, 1.0), 1.0))
        by_part = torch.cat(shares, -1).min(-1).values
        by_body = torch.where(self.membership.bool(), by_part[..., None], 1.0).min(1).values
        turning = 0.1 / move[..., 2].abs().clamp_min(0.1)
        return torch.where(by_body < turning, by_body, turning)


def advance(
    s: Any, world: WorldConfig, agent_moves: Tensor, command: Tensor | None, held: Tensor | None
) -> Parts:
    """Move the bodies of `s`, given the agents' free moves and the scripted velocities.

    `held` has the moves of those that joints hold.
    """
    normal, distance = from_parts(s, world, s.pos)
    if not world.bodies:
        return Parts(normal, distance, normal, distance[:, 0])
    move, owner = Solver(s, world).moves(agent_moves, command), list(world.part_body)
    if held is not None:
        move = held.where(held.new_tensor(world.linkage.holds_body).bool()[:, None], move)
    arm = s.pos[:, :, None, :2] - normal * distance[..., None] - s.body_pos[:, None, owner]
    carried = move[:, None, owner, :2] + perpendicular(arm) * move[:, None, owner, 2:]
    s.body_pos, s.body_angle = s.body_pos + move[..., :2], s.body_angle + move[..., 2]
    s.body_vel, s.body_spin = move[..., :2] / world.h, move[..., 2] / world.h
    return Parts(normal, distance, carried, s.body_friction[:, owner])
