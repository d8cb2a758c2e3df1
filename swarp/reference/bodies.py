"""Rigid bodies over one substep, with every contact of every shape in dense tables.

A move is a displacement over the substep: x, y and an angle. Unlike the kernels, this module keeps
the angle in radians and uses the true mass matrix.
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
    """The nearest point of each body part to each agent, as tables [E, A, P]."""

    normal: Tensor
    distance: Tensor
    move: Tensor
    friction: Tensor  # [E, P]


class Contacts(NamedTuple):
    """The contacts [E, P, C] of each body part with the agents, or with the fixed shapes."""

    point: Tensor
    normal: Tensor
    gap: Tensor
    their_move: Tensor
    friction: Tensor
    allowed: Tensor


def _jacobian(arm: Tensor, along: Tensor) -> Tensor:
    arm, along = torch.broadcast_tensors(arm, along)
    return torch.cat([along, dot(perpendicular(arm), along)[..., None]], -1)


def friction_weight(slip: Tensor, most: Tensor, weight: Tensor) -> Tensor:
    """A tangential spring's weight: `weight` if it sticks, or that which gives the force `most`."""
    slides = slip * weight > most
    return torch.where(slides, most / torch.where(slides, slip, 1.0), weight) * (most > 0)


def share_within(toward: Tensor, room: Tensor) -> Tensor:
    """The share, at most 1, of the move `toward` that fits in `room`."""
    over = toward > room + 1e-9
    return torch.where(over, room / toward.where(over, 1.0), 1.0)


class Solver:
    def __init__(self, s: Any, world: WorldConfig) -> None:
        self.s, self.world, self.owner = s, world, list(world.part_body)
        self.shapes = geometry.parts(s, world)
        self.scale = pad(s.body_gyration[..., None], (2, 0), value=1.0)
        self.inertia = s.body_mass[..., None] * self.scale**2
        self.membership = one_hot(torch.tensor(self.owner)).to(s.pos)
        self.centre = s.body_pos[:, self.owner, None]

    def by_body(self, values: Tensor) -> Tensor:
        """Sum `values` [E, P, C, ...] over each body's parts and contacts, to [E, B, ...]."""
        return torch.einsum("pb,epc...->eb...", self.membership, values)

    def capped(self, move: Tensor, time: float) -> Tensor:
        return geometry.shorten(move * self.scale, self.s.body_max_speed * time) / self.scale

    def after_impulses(self, free: Tensor) -> Tensor:
        """The moves `free`, after one impulse between each pair of parts that would collide."""
        s, owner = self.s, self.owner
        normal, points, gaps = manifold(self.shapes.unsqueeze(2), self.shapes.unsqueeze(1))
        pos, move, inertia = s.body_pos[:, owner], free[:, owner], self.inertia[:, owner]

        def response(point: Tensor, along: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
            first = _jacobian(point - pos[:, :, None], along)
            second = _jacobian(point - pos[:, None], along)
            closing = dot(first, move[:, :, None]) - dot(second, move[:, None])
            by_first, by_second = first / inertia[:, :, None], second / inertia[:, None]
            return closing, dot(first, by_first) + dot(second, by_second), by_first, by_second

        excess = torch.stack([response(p, normal)[0] for p in points.unbind(-2)], -1) - gaps
        different_bodies = self.membership @ self.membership.T == 0
        counted = may_touch(s, self.world, "part_", "part_") & different_bodies.triu(1)
        excess = excess.relu() * (counted & (excess.relu().sum(-1) >= 1e-12))[..., None]
        weights = excess / excess.sum(-1, keepdim=True).clamp_min(1e-12)
        point = (points * weights[..., None]).sum(-2)
        _, mobility, push_first, push_second = response(point, normal)
        push = dot(weights, excess) / mobility
        sliding, mobility, grip_first, grip_second = response(point, perpendicular(normal))
        friction = s.body_friction[:, owner]
        most = push * (friction[:, None] + friction[..., None]) / 2
        grip = (sliding / mobility).clamp(-most, most) * (most > 0)
        push, grip = push[..., None], grip[..., None]
        gained = (push * push_second + grip * grip_second).transpose(1, 2)
        return free + self.by_body(gained - push * push_first - grip * grip_first)

    def with_agents(self, moves: Tensor) -> Contacts:
        s = self.s
        normal, distance = (part.transpose(1, 2) for part in from_parts(s, self.world, s.pos))
        point = s.pos[:, None, :, :2] - normal * distance[..., None]
        friction = (s.body_friction[:, self.owner, None] + s.friction[:, None]) / 2
        gap = distance - s.radius[:, None]
        allowed = may_touch(s, self.world, "part_", "")
        return Contacts(point, normal, gap, moves[:, None, :, :2], friction, allowed)

    def with_fixed(self) -> Contacts:
        """The contacts with the four walls, which are boxes here, and with the obstacles."""
        s, (x, y) = self.s, self.world.arena
        centres = s.pos.new_tensor([[-3 * x, 0], [3 * x, 0], [0, -3 * y], [0, 3 * y]])
        pos = centres.expand(len(s.pos), 4, 2)
        axis, core = (pos.new_tensor(pair).expand_as(pos) for pair in ((1, 0), (2 * x, 2 * y)))
        walls = Shapes(pos, axis, core, torch.zeros_like(pos[..., 0]))
        fixed = Shapes(*geometry.concatenate([walls, geometry.obstacles(s)], 1))
        normal, points, gaps = manifold(self.shapes.unsqueeze(2), fixed.unsqueeze(1))
        allowed = pad(may_touch(s, self.world, "part_", "obstacle_"), (4, 0), value=True)
        # Each pair of shapes has two contact points.
        normal, allowed = normal.repeat_interleave(2, 2), allowed.repeat_interleave(2, 2)
        friction, at_rest = s.body_friction[:, self.owner, None], torch.zeros_like(normal)
        return Contacts(points.flatten(2, 3), normal, gaps.flatten(2), at_rest, friction, allowed)

    def springs(
        self,
        c: Contacts,
        mass: Tensor,
        move: Tensor,
        with_friction: bool,
        stop: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The Hessian [E, B, 3, 3] and right side [E, B, 3] of the contacts that `move` presses.

        Each contact is a spring of weight `mass`. `stop` is the weight of a second spring, which
        resists any move into the contact.
        """
        move, tangent = move[:, self.owner, None], perpendicular(c.normal)
        j, room = _jacobian(c.point - self.centre, c.normal), c.gap + dot(c.normal, c.their_move)
        excess = torch.where(c.allowed, dot(j, move) - room, 0.0).relu()
        rows = [(j, room, mass * (excess > 0))]
        if stop is not None:
            rows.append((j, torch.zeros_like(room), stop * (c.allowed & (dot(j, move) > 0))))
        if with_friction:
            t, along = _jacobian(c.point - self.centre, tangent), dot(tangent, c.their_move)
            most = c.friction * mass * excess
            sliding = (dot(t, move) - along).abs()
            slip = sliding - most * dot(t, t / self.inertia[:, self.owner, None])
            rows.append((t, along, friction_weight(slip, most, mass)))
        hessian = sum(k[..., None, None] * j[..., None] * j[..., None, :] for j, _, k in rows)
        right = sum((k * target)[..., None] * j for j, target, k in rows)
        return self.by_body(torch.as_tensor(hessian)), self.by_body(torch.as_tensor(right))

    def free(self, command: Tensor | None) -> Tensor:
        """The bodies' moves [E, B, 3] if there were no agents, fixed shapes or joints."""
        s, world, h = self.s, self.world, self.world.h
        falling = s.body_vel + h * s.body_vel.new_tensor(world.planar_gravity or 0.0)
        velocity = torch.cat([falling, s.body_spin[..., None]], -1)
        velocity = velocity / (1 + h * s.body_drag[..., None])
        if command is not None:
            scripted = velocity.new_tensor(world.scripted).bool()[:, None]
            velocity = torch.where(scripted, pad(command, (0, 3 - command.shape[-1])), velocity)
        return self.after_impulses(self.capped(velocity, 1.0) * h)

    def contact_springs(
        self, agents: Contacts, fixed: Contacts, move: Tensor, with_friction: bool
    ) -> tuple[Tensor, Tensor]:
        """The sum of the `springs` of the contacts with agents and with fixed shapes."""
        s = self.s
        depth = (-agents.gap / s.radius[:, None] - 0.01).clamp(0.0, 0.1)
        trapping = 1000 * depth * (s.body_mass[:, self.owner, None] + s.mass[:, None])
        soft, pull = self.springs(agents, s.mass[:, None], move, with_friction, trapping)
        heavy = 1000 * (s.body_mass + soft[..., 0, 0] + soft[..., 1, 1])
        hard, stop = self.springs(fixed, heavy[:, self.owner, None], move, with_friction)
        return soft + hard, pull + stop

    def moves(self, agent_moves: Tensor, command: Tensor | None) -> Tensor:
        s, world, h = self.s, self.world, self.world.h
        move = free = self.free(command)
        agents, fixed = self.with_agents(agent_moves), self.with_fixed()
        for with_friction in (False, False, True):
            stiffness, pull = self.contact_springs(agents, fixed, move, with_friction)
            hessian = torch.diag_embed(self.inertia) + stiffness
            move = torch.linalg.solve(hessian, self.inertia * free + pull)
        effort = dot(move, (hessian @ move[..., None])[..., 0]) / s.body_mass
        braking = s.body_table_friction * world.gravity * h**2 * length(move * self.scale)
        move = self.capped(move * (1 - braking / (effort + 1e-18)).relu()[..., None], h)
        stiffness = self.contact_springs(agents, fixed, free, False)[0]
        touching = stiffness[..., 0, 0] + stiffness[..., 1, 1] > 0
        return move * torch.where(touching, self.safe_share(move, agents, fixed), 1.0)[..., None]

    def safe_share(self, move: Tensor, agents: Contacts, fixed: Contacts) -> Tensor:
        """The share [E, B] of `move` that turns at most 0.1 rad and penetrates little."""
        r = self.s.radius[:, None]
        leaving = dot(agents.normal, agents.their_move) * (agents.gap > -0.01 * r)
        shares = []
        for c, slack in ((agents, torch.where(leaving > r / 2, leaving, r / 2)), (fixed, 5e-4)):
            toward = dot(_jacobian(c.point - self.centre, c.normal), move[:, self.owner, None])
            shares.append(share_within(toward, (c.gap + slack).relu()).where(c.allowed, 1.0))
        by_part = torch.cat(shares, -1).min(-1).values
        by_body = torch.where(self.membership.bool(), by_part[..., None], 1.0).min(1).values
        turning = 0.1 / move[..., 2].abs().clamp_min(0.1)
        return torch.where(by_body < turning, by_body, turning)


def advance(
    s: Any, world: WorldConfig, agent_moves: Tensor, command: Tensor | None, held: Tensor | None
) -> Parts:
    """Move the bodies of `s`, given the agents' free moves and the scripted velocities.

    `held` has the moves that the joint solver found, which the jointed bodies take instead.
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
