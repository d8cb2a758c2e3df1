"""The moves that minimise the kinetic energy under dense rows, by the method of multipliers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from swarp.reference.geometry import dot, length
from swarp.reference.movers import Movers, onto_ball

ITERATIONS = 400

ROUNDING = torch.finfo(torch.float64).eps

PATIENCE = 40
"""From this iteration, friction's bounds are damped, and an error of mere rounding will do."""

SEARCHES = 12
"""The most times that a line search refines its grid."""

TAPED = 40
"""Iterations from the solution that carry the gradient. They converge as the solve did."""


class Rows(NamedTuple):
    """Rows [E, R]. A row of friction is bounded by `friction` times the impulse of its `normal`."""

    jacobian: Tensor  # [E, R, N, 3]
    slack: Callable[[Tensor], Tensor]  # for moves [E, N, 3]
    low: Tensor
    high: Tensor
    friction: Tensor
    normal: Tensor  # [R]
    softness: Tensor  # a row's compliance in the first stages, over that of its normal's masses


class Impulses(NamedTuple):
    rows: Tensor
    hold: Tensor
    brake: Tensor


def _outer(v: Tensor) -> Tensor:
    return v[..., None] * v[..., None, :]


def _ball_slope(y: Tensor, radius: Tensor, axes: Tensor) -> Tensor:
    """The Jacobian of `onto_ball`."""
    outside, size = (length(y) >= radius)[..., None, None], length(y)[..., None]
    across = (torch.diag_embed(axes) - _outer(y / size)) * (radius[..., None] / size)[..., None]
    return torch.where(outside, across, torch.diag_embed(axes))


class Problem:
    """The augmented Lagrangian. Its methods broadcast over leading axes."""

    def __init__(self, movers: Movers, rows: Rows) -> None:
        self.m, self.rows = movers, rows
        mobility = (rows.jacobian.square().sum(-1) / movers.mass[:, None]).sum(-1).detach()
        self.row_mass = 1 / mobility.where(mobility > 0, 1.0)
        self.grip, self.preload = torch.zeros_like(mobility), torch.zeros_like(mobility)
        self.give = rows.softness * mobility[:, rows.normal]
        self.stiffen(torch.full_like(movers.mass[:, :1], 1e3))

    def stiffen(self, stiffness: Tensor) -> None:
        self.stiffness, self.weight = stiffness, stiffness * self.m.mass.detach()
        self.row_weight = 1 / (1 / (stiffness * self.row_mass) + self.give)

    def springs(self, p: Impulses, move: Tensor, slack: Tensor) -> Impulses:
        m, weight = self.m, self.weight[..., None]
        hold = p.hold - weight * (move - m.target) * m.held_axes
        slack = slack + self.give * (p.rows - self.preload)
        return Impulses(
            p.rows - self.row_weight * slack, hold, p.brake - weight * move * m.limited_axes
        )

    def bounded(self, y: Impulses) -> Impulses:
        low, high = self.rows.low - self.grip, self.rows.high + self.grip
        rows = torch.where(y.rows <= low, low, torch.where(y.rows >= high, high, y.rows))
        brake = y.brake - onto_ball(y.brake, self.weight * self.m.longest)
        return Impulses(rows, onto_ball(y.hold, self.m.hold), brake)

    def imbalance(self, p: Impulses, move: Tensor) -> Tensor:
        """What the rows' impulses must cancel."""
        return p.hold + p.brake - self.m.mass[..., None] * (move - self.m.free)

    @torch.no_grad()
    def factor(self, y: Impulses) -> Tensor:
        m, jacobian = self.m, self.rows.jacobian.flatten(2)
        own = torch.diag_embed(m.limited_axes) + _ball_slope(y.hold, m.hold, m.held_axes)
        own -= _ball_slope(y.brake, self.weight * m.longest, m.limited_axes)
        own = own * self.weight[..., None, None]
        own += torch.diag_embed(m.mass[..., None].expand_as(m.free))
        blocks = torch.diag_embed(own.movedim(1, -1), dim1=1, dim2=3).flatten(3).flatten(1, 2)
        within = (y.rows > self.rows.low - self.grip) & (y.rows < self.rows.high + self.grip)
        hessian = blocks + jacobian.mT @ (jacobian * (self.row_weight * within)[..., None])
        return torch.linalg.cholesky_ex(hessian)[0]  # type: ignore[no-any-return]

    def step(self, y: Impulses, move: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """Newton's step, and how far it opens each row."""
        p, jacobian = self.bounded(y), self.rows.jacobian.flatten(2)
        residual = self.imbalance(p, move).flatten(1) + (p.rows[:, None] @ jacobian)[:, 0]
        step = torch.cholesky_solve(residual[..., None], factor)
        return step.view_as(move), (jacobian @ step)[..., 0]

    def search(
        self, p: Impulses, move: Tensor, slack: Tensor, step: Tensor, opened: Tensor, wanted: Tensor
    ) -> Tensor:
        """The share [E] of the step just past the cost's minimum, where a search is `wanted`.

        It is 1 elsewhere, and where the minimum is about there.
        """

        def descent(share: Tensor) -> Tensor:
            at = move + share[..., None, None] * step
            found = self.bounded(self.springs(p, at, slack + share[..., None] * opened))
            return dot(self.imbalance(found, at), step).sum(-1) + dot(found.rows, opened)

        ones = torch.ones_like(move[:, 0, 0])
        first, last = descent(torch.stack([0 * ones, ones]))
        whole = ~(last < -1e-3 * first) | ~wanted
        # A stiff spring may engage within a tiny share, so the first grid is geometric.
        shares = torch.cat([ones.new_zeros(1), torch.logspace(-12, 0, 16).to(ones)])[:, None] * ones
        for _ in range(0 if whole.all() else SEARCHES):
            descents = descent(shares[1:])
            falling = (descents[:-1] > 0).sum(0, keepdim=True)
            low, high = shares.gather(0, falling)[0], shares.gather(0, falling + 1)[0]
            if (whole | (descents.gather(0, falling)[0] > -0.1 * first)).all():
                return high.where(~whole, 1.0)
            shares = torch.lerp(low, high, torch.linspace(0, 1, 17).to(low)[:, None])
        return shares[-1].where(~whole, 1.0)

    def wanted_grip(self, p: Impulses) -> Tensor:
        return self.rows.friction * p.rows[:, self.rows.normal]


def _most(values: Tensor) -> Tensor:
    return values.abs().flatten(1).amax(1)


@torch.no_grad()
def _converge(
    problem: Problem, move: Tensor, p: Impulses, scale: Tensor, precision: float
) -> tuple[Tensor, Impulses]:
    before, quiet = torch.full_like(scale, torch.inf), scale < 0
    for iteration in range(ITERATIONS):
        noise = ROUNDING * problem.stiffness[:, 0] * scale  # stiff springs magnify rounding
        tolerance = precision * scale + noise * (0.01 if iteration < PATIENCE else 1.0) + 1e-15
        slack = problem.rows.slack(move)
        y = problem.springs(p, move, slack)
        step, opened = problem.step(y, move, problem.factor(y))
        share = problem.search(p, move, slack, step, opened, _most(step) > tolerance)
        whole = ((share == 1) | (_most(step) < noise))[:, None]
        step = share[:, None, None] * step
        move = move + step
        new = problem.bounded(problem.springs(p, move, slack + share[:, None] * opened))
        # A whole step may still have crossed a kink, and then the springs are not yet at rest.
        left = problem.imbalance(new, move) + (
            problem.rows.jacobian * new.rows[..., None, None]
        ).sum(1)
        size = _most(step)
        whole &= ~(
            _most(left / problem.m.mass[..., None]) > size.where(size > tolerance, torch.inf)
        )[:, None]
        weights = problem.row_weight, problem.weight[..., None], problem.weight[..., None]
        stretches = [_most((a - b) / w) for a, b, w in zip(new, p, weights, strict=True)]
        p = Impulses(
            *(a.where(whole.view(-1, *[1] * (a.ndim - 1)), b) for a, b in zip(new, p, strict=True))
        )
        regrip = (problem.wanted_grip(p) - problem.grip) * whole
        problem.grip = problem.grip + regrip * (1.0 if iteration < PATIENCE else 0.5)
        # Friction's new bounds show in the next step, so that must be quiet too.
        errors = torch.stack([_most(step), *stretches])
        was_quiet, quiet = quiet, ~(errors > tolerance).any(0) & whole[:, 0]
        if (quiet & (was_quiet | (_most(regrip) == 0))).all():
            break
        stretch = torch.stack(stretches).amax(0)
        slow = whole & (stretch > tolerance.maximum(0.1 * before))[:, None]
        problem.stiffen((problem.stiffness * (1 + 9 * slow)).clamp_max(1e7))
        before = stretch.where(whole[:, 0], before)
    return move, p


@torch.no_grad()
def _harden(problem: Problem, precision: float) -> tuple[Tensor, Impulses]:
    """Solve with the soft rows as springs, then with those preloaded, and then with them rigid."""
    move, zeros = problem.m.lone.detach(), torch.zeros_like(problem.m.lone)
    p = Impulses(torch.zeros_like(problem.grip), zeros, zeros)
    scale = _most(problem.m.free).maximum(_most(move))
    for stays_soft in (True, False, False):
        move, p = _converge(problem, move, p, scale, precision)
        gives = _most(problem.give * (p.rows - problem.preload)) > 30 * precision * scale
        if not gives.any():
            break
        problem.preload = p.rows.where(gives[:, None], problem.preload)
        problem.give = problem.give * (stays_soft | ~gives[:, None])
        # Stiff rigid rows would shift their shares for the sake of a gap of mere rounding.
        problem.stiffen(problem.stiffness if stays_soft else problem.stiffness.clamp_max(1e3))
    return move, p


def solve(movers: Movers, rows: Rows, precision: float) -> tuple[Tensor, Tensor]:
    """The moves [E, N, 3], to within a share `precision`, and the rows' impulses."""
    problem = Problem(movers, rows)
    given = (*movers, rows.jacobian, rows.friction, rows.slack(movers.lone))
    taping = torch.is_grad_enabled() and any(each.requires_grad for each in given)
    move, p = _harden(problem, min(precision, 1e-11) if taping else precision)
    if not taping:
        return move, p.rows
    problem.give = torch.zeros_like(problem.give)
    problem.stiffen(torch.full_like(problem.stiffness, 1e6))
    factor = problem.factor(problem.springs(p, move, rows.slack(move)))
    taped, q = move, p
    for _ in range(TAPED):
        problem.grip, slack = problem.wanted_grip(q), rows.slack(taped)
        step, opened = problem.step(problem.springs(q, taped, slack), taped, factor)
        found = problem.bounded(problem.springs(q, taped + step, slack + opened))
        # Only the gradients are iterated. The values stay those of the solution.
        taped = move + (taped + step - (taped + step).detach())
        q = Impulses(
            *(value + (each - each.detach()) for value, each in zip(p, found, strict=True))
        )
    return taped, q.rows
