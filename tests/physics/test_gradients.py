"""Gradients against central differences and closed forms."""

import pytest
import torch
from sandbox import TEE, close, crowd, put, random_actions, run, sandbox, tensor

from swarp import Bicycle, Body, Box, Capsule, Holonomic, Lidar, Quadrotor, WorldConfig
from swarp.testing import gradient_errors

AGENTS = ["pos", "vel", "mass", "radius", "max_speed", "friction"]
DISCS = [*AGENTS, "max_force", "obstacle_pos", "obstacle_core", "obstacle_rounding"]
BODIES = ["body_pos", "body_angle", "body_vel", "body_spin", "body_mass", "body_gyration"]
BODIES += ["body_friction", "body_table_friction", "body_drag", "part_core"]
FLIGHT = ["attitude", "body_rate", "thrust", "arm", "inertia_x", "motor_lag", "rate_gain"]


def pair(n_envs=64, room=1.0):
    agents = [Quadrotor(control="rates", motor_lag=0.05, friction=0.2), Bicycle(friction=0.1)]
    config = WorldConfig(agents=agents, half_extent=0.2 * room, height=0.25, dt=0.02, substeps=2)
    return sandbox(config, n_envs=n_envs, lidar=Lidar(n_rays=3))


def sixteen(n_envs=64, substeps=1, room=1.0, **options):
    config = WorldConfig(
        agents=[Holonomic(control="force", friction=0.1)] * 16,
        obstacles=[Box(size=(0.3, 0.2))],
        half_extent=0.6 * room,
        substeps=substeps,
    )
    return sandbox(config, n_envs=n_envs, **options)


def pushers(n_envs=512, room=1.0):
    rubbing = {"friction": 0.3, "table_friction": 0.02, "drag": 0.2}
    config = WorldConfig(
        agents=[Holonomic(control="force", friction=0.2)] * 17,
        bodies=[
            Body(shapes=TEE, angle=0.3, **rubbing),
            Body(shapes=[Capsule(length=0.2, radius=0.05)], pos=(0.1, 0.25), mass=0.5, **rubbing),
        ],
        half_extent=0.7 * room,
        substeps=1,
    )
    return sandbox(config, n_envs=n_envs, lidar=Lidar(n_rays=17, range=0.5))


def world(make, fields, group, *marks):
    return pytest.param(make, fields, id=group, marks=[pytest.mark.xdist_group(group), *marks])


HEAVY = (pytest.mark.optimised, pytest.mark.slow)
WORLDS = [
    world(pair, [*AGENTS, *FLIGHT, "heading", "wheelbase"], "pair"),
    world(sixteen, DISCS[:-1], "sixteen"),
    world(pushers, [*AGENTS, *BODIES, "heading"], "pushers", *HEAVY),
    world(lambda room=1.0: crowd(n_envs=64, half_extent=room), DISCS[:-1], "crowd", *HEAVY),
]


def under_way(env):
    """Step until things touch, and leave each limit a little above what has reached it.

    Agents differ, since equal ones that touch on a wall, or at top speed, are at a kink.
    """
    env.state.radius *= torch.linspace(0.9, 1.0, env.n_agents)
    env.state.max_speed *= torch.linspace(0.9, 1.0, env.n_agents)
    for actions in random_actions(env, 12, seed=1):
        env.step(actions)
    env.state.max_speed *= 1.01
    env.state.radius -= 0.0005
    return env


def check(errors):
    assert len(errors) >= 8
    assert errors.max() < 1e-5


@pytest.mark.parametrize(("horizon", "room"), [(1, 1.0), (10, 1.5), (100, 5.0)])
@pytest.mark.parametrize(("make", "fields"), WORLDS)
def test_rollouts(make, fields, horizon, room):
    """A longer rollout gets more room: many collisions are too chaotic for differences."""
    env = under_way(make(room=room))
    check(gradient_errors(env, 0.3 * random_actions(env, horizon), fields))


@pytest.mark.parametrize(("make", "fields"), WORLDS)
def test_each_field_by_itself(make, fields):
    env = under_way(make())
    actions = random_actions(env, 3)
    for name in fields:
        check(gradient_errors(env, actions, [name]))


@pytest.mark.xdist_group("pair")
def test_a_drone_that_skids_on_the_floor():
    env = pair(room=5.0)
    put(env, pos=[(0.0, 0.0, 0.06), (0.5, 0.5, 0.05)], vel=[(0.3, 0.2, -0.3)])
    env.state.friction[:, 0] = torch.linspace(0.05, 0.8, env.n_envs)
    actions = 0.05 * random_actions(env, 8)
    check(gradient_errors(env, actions, [*AGENTS, *FLIGHT]))
    env.rollout(actions)
    speeds = env.state.vel[:, 0].norm(dim=-1)
    assert speeds[0] > 0.1 > 1e-6 > speeds[-1]


@pytest.mark.xdist_group("sixteen")
def test_undetermined_forces_leave_the_gradient_small():
    """Two discs that are pressed on a wall meet. Friction between them shares the wall's load."""
    env = sixteen(1)
    env.state.layer[:, 2:], env.state.obstacle_layer = 0, 0
    put(env, pos=[(0.0, -0.55), (0.165, -0.55)], vel=[(0.9, 0.0), (-0.5, 0.0)])
    leaves = {name: env.state[name].clone().requires_grad_() for name in AGENTS}
    state, _ = env.pure_step(dict(env.state) | leaves, tensor([0.0, -2.0]).expand(1, 16, 2))
    gradients = torch.autograd.grad(state["vel"][0, 0, 0], list(leaves.values()))
    assert max(gradient.abs().max() for gradient in gradients) < 2 / env.world.h


@pytest.mark.xdist_group("sixteen")
def test_rough_discs_share_a_load_as_springs_would():
    """A disc lands on a wall as it hits another, and they slide on together.

    Friction between them moves both, so it gives twice as much as a contact with the wall. It thus
    passes on a quarter of the blow.
    """
    env = sixteen(1)
    env.state.layer[:, 2:], env.state.obstacle_layer = 0, 0
    put(env, pos=[(0.0, -0.55), (0.1, -0.55)], vel=[(0.9, -0.3), (-0.5, 0.0)], friction=[0.1, 0.5])
    rubbed = 0.1 * 0.3 * 0.75 + 0.5 * 0.3 * 0.25
    close(run(env, 1).vel[0, :2], [(0.9 - 0.5 - rubbed) / 2, 0.0], 1e-5)


@pytest.mark.xdist_group("sixteen")
def test_free_flight_has_its_closed_form_gradient():
    env = sixteen(1)
    env.state.layer, env.state.pos = 0, 0.0
    mass, force = tensor(2.0).requires_grad_(), tensor(0.5).requires_grad_()
    env.state.mass = mass
    for _ in range(10):
        env.step(force.expand(1, 16, 2))
    gradients = torch.autograd.grad(env.state.pos[0, 0, 0], [force, mass])
    close(torch.stack(gradients), tensor([1 / 2, -0.5 / 4]) * 55 * 0.05**2)


@pytest.mark.xdist_group("sixteen")
@pytest.mark.parametrize("separation", [0.0, 1e-9, 0.05, 0.1, 100.0])
def test_contacts_are_finite_equal_and_opposite_in_float32(separation):
    env = sixteen(2, dtype=torch.float32)
    env.state.layer[:, 2:], env.state.obstacle_layer[0] = 0, 0  # in env 1 they are in the box
    put(env, pos=[[0.0, 0.0], [separation, 0.0]] if separation < 1 else [[-50, 0], [50, 0]])
    leaves = {name: env.state[name].clone().requires_grad_() for name in DISCS}
    actions = torch.zeros(2, 16, 2, requires_grad=True)
    state, (obs, reward, *_) = env.pure_step(dict(env.state) | leaves, actions)
    shift = (state["pos"] - leaves["pos"])[0]
    close(shift[0], -shift[1], 1e-6)
    assert (shift[0, 0] < -0.01) == (separation < 0.1)
    close(state["vel"], 0.0)
    assert obs.isfinite().all()
    gradients = torch.autograd.grad(obs.square().sum() + reward.sum(), [actions, *leaves.values()])
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.xdist_group("pushers")
def test_bodies_and_agents_at_one_point_are_finite():
    env = pushers(1)
    env.state.pos, env.state.body_pos, env.state.body_angle = 0.0, 0.0, 0.0
    leaves = {name: env.state[name].clone().requires_grad_() for name in AGENTS + BODIES}
    state, (obs, *_) = env.pure_step(dict(env.state) | leaves, torch.zeros(1, 17, 2))
    loss = obs.sum() + state["body_pos"].sum() + state["body_spin"].sum()
    assert loss.isfinite()
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss, list(leaves.values())))


@pytest.mark.xdist_group("sixteen")
def test_a_rollout_saves_no_more_for_more_substeps():
    def saved(substeps, steps):
        env, sizes = sixteen(4, substeps), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.nbytes), id):
            for actions in random_actions(env, steps).requires_grad_():
                env.step(actions)
        return sum(sizes)

    assert 0 < 2 * saved(1, 5) == saved(1, 10) == saved(16, 10)
