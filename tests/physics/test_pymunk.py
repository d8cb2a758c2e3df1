"""Random scenes under default settings, against pymunk at a step of a quarter of a millisecond."""

import math

import pymunk
import pytest
import torch
from playground import AGENTS, BOX, CAPSULE, DISC, THINGS, both, playground, scenes, uniform

pytestmark = [pytest.mark.xdist_group("playground"), pytest.mark.optimised]

N, G, STEP = 24, 9.81, 2.5e-4
FIRST, SECOND = AGENTS, AGENTS + 1
FIELDS = ("pos", "angle", "vel", "spin")


def add_thing(space, things, e, k, gyration):
    """pymunk multiplies two coefficients, and a scene's things have equal ones."""
    (x, y), rounding, mass = things.core[e, k].tolist(), things.rounding[e, k], things.mass[e, k]
    body = pymunk.Body(float(mass), float(mass * gyration**2) if things.turns[e, k] else math.inf)
    body.position, body.velocity = things.pos[e, k].tolist(), things.vel[e, k].tolist()
    body.angle, body.angular_velocity = float(things.angle[e, k]), float(things.spin[e, k])
    if y:
        shape = pymunk.Poly.create_box(body, (2 * x, 2 * y))
    elif x:
        shape = pymunk.Segment(body, (-x, 0), (x, 0), float(rounding))
    else:
        shape = pymunk.Circle(body, float(rounding))
    shape.friction = math.sqrt(things.friction[e, k])
    shape.elasticity = math.sqrt(things.restitution[e, k])
    space.add(body, shape)
    return body


def in_pymunk(things, e, gyrations, seconds, force, half_extent=50.0, gravity=0.0, drag=0.0):
    """Each thing's position, angle, velocity and spin at the end, as `[THINGS, 6]`."""
    space = pymunk.Space()
    space.gravity, space.damping = (0, -gravity), math.exp(-drag)
    space.iterations, space.collision_slop = 30, 1e-5
    floor = pymunk.Segment(space.static_body, (-9, -half_extent - 1), (9, -half_extent - 1), 1.0)
    floor.friction = math.sqrt(things.friction[e, 0])
    space.add(floor)
    present = things.present[e].nonzero()[:, 0].tolist()
    bodies = [add_thing(space, things, e, k, gyrations[k]) for k in present]
    for _ in range(round(seconds / STEP)):
        bodies[0].force = force
        space.step(STEP)
    result = torch.zeros(THINGS, 6)
    result[present] = torch.tensor(
        [[*b.position, b.angle, *b.velocity, b.angular_velocity] for b in bodies]
    )
    return result


def errors(things, seconds, forces=None, **world):
    """Each env's largest differences: in metres, degrees, m/s and rad/s. `forces` push agent 0."""
    env, forces = playground(things, **world), torch.zeros(N, 2) if forces is None else forces
    for _ in range(round(seconds / env.world.dt)):
        assert not env.step(forces[:, None].expand(N, AGENTS, 2))[4]["unconverged"].any()
    s = env.state
    ours = torch.cat([both(s, name).reshape(N, THINGS, -1) for name in FIELDS], -1)
    gyrations = both(s, "gyration")
    theirs = [
        in_pymunk(things, e, gyrations[e], seconds, forces[e].tolist(), **world) for e in range(N)
    ]
    apart = (ours - torch.stack(theirs)) * things.present[..., None]
    pos, angle, vel, spin = (each.norm(dim=-1).amax(1) for each in apart.split([2, 1, 2, 1], -1))
    return pos, angle.rad2deg(), vel, spin


def only(things, *present):
    things.present = torch.isin(torch.arange(THINGS), torch.tensor(present)).expand(N, -1)
    return things


def pushing(count, friction):
    """A heavy disc pushes a file of boxes, off centre by up to a quarter of the first's side."""
    things = only(scenes(N, [BOX]), 0, *range(FIRST, FIRST + count))
    things.core[:, 0], things.rounding[:, 0] = 0.0, 0.05
    things.core[:, FIRST:] += 0.04
    things.friction += uniform(0.0, friction, N, 1)
    ends = (2 * things.core[:, FIRST:, 0] + 0.01).cumsum(1)
    things.pos[:, FIRST:, 0] = 0.05 + ends - things.core[:, FIRST:, 0]
    things.pos[:, 0, 1] = uniform(-0.5, 0.5, N) * things.core[:, FIRST, 1]
    things.mass[:, 0] = things.mass.amax(1)
    total = (things.mass * things.present).sum(1, keepdim=True)
    return errors(things, 2.0, total * torch.tensor([0.4, 0.0]), drag=2.0)


def stacking():
    """Boxes, each narrower than the one below, drop a little askew onto one another."""
    things = only(scenes(N, [BOX]), *range(FIRST, FIRST + 4))
    things.core[:, FIRST:, 0] = 0.2 - 0.03 * torch.arange(6)
    things.friction += uniform(0.3, 0.8, N, 1)
    tops = (2 * things.core[:, FIRST:, 1] + 0.015).cumsum(1)
    things.pos[:, FIRST:, 1] = tops - things.core[:, FIRST:, 1] - 2.0
    things.pos[..., 0] = uniform(-0.015, 0.015, N, THINGS)
    things.angle = uniform(-0.03, 0.03, N, THINGS)
    return errors(things, 1.0, half_extent=2.0, gravity=G)


def impact(kinds, friction, restitution, askew, first=FIRST):
    """One thing hits another at up to 1 m/s, off centre. Both may be turned by up to `askew`."""
    things = only(scenes(N, kinds), first, SECOND)
    things.friction += uniform(0.0, friction, N, 1)
    things.restitution += uniform(0.0, restitution, N, 1)
    things.angle = uniform(-askew, askew, N, THINGS)
    things.pos[:, first, 0] = -things.bound[:, [first, SECOND]].sum(1) - uniform(0.0, 0.01, N)
    things.pos[:, first, 1] = uniform(-0.06, 0.06, N)
    things.vel[:, first, 0] = uniform(0.5, 1.0, N)
    return errors(things, 0.3)


def check(found, bounds, share=1.0):
    """That `share` of the scenes is within the `bounds`: metres, degrees, m/s and rad/s."""
    worst = [float(each.quantile(share)) for each in found]
    assert all(error < bound for error, bound in zip(worst, bounds, strict=True)), worst


@pytest.mark.parametrize(("count", "friction"), [(1, 0.0), (1, 0.8), (3, 0.8)])
def test_an_off_centre_push_for_two_seconds(count, friction):
    check(pushing(count, friction), (0.004, 0.6, 0.01, 0.01))


def test_boxes_drop_into_a_stack():
    check(stacking(), (0.012, 0.02, 0.001, 0.001))


@pytest.mark.parametrize("friction", [0.0, 0.5])
def test_a_box_hits_the_face_of_another(friction):
    check(impact([BOX], friction, 0.0, askew=0.0), (0.001, 0.3, 0.005, 0.02))


@pytest.mark.parametrize(("kinds", "friction"), [([BOX], 0.0), ([DISC, BOX, CAPSULE], 0.8)])
def test_an_impact_at_any_angle(kinds, friction):
    check(impact(kinds, friction, 0.0, askew=3.0), (0.005, 3.0, 0.025, 0.3))


@pytest.mark.parametrize(("friction", "first"), [(0.0, FIRST), (0.8, 0)])
def test_a_bounce_at_any_angle(friction, first):
    """A bounce comes up to a substep early, which shows most in the spin of a light thing."""
    found = impact([DISC, BOX, CAPSULE], friction, 1.0, askew=3.0, first=first)
    check(found, (0.004, 5.0, 0.02, 0.8), share=0.9)
    check(found, (0.015, 30.0, 0.07, 2.5))
