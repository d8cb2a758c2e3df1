"""Gradients through contacts, joints and bounces, against central differences."""

import pytest
import torch
from sandbox import put, run, tensor
from workshop import DISC, FLOOR, HINGE, ROBOT, ROD, SERVO, SHAPED, on_stage, workshop

from swarp.testing import gradient_errors

pytestmark = [pytest.mark.xdist_group("workshop"), pytest.mark.slow]

N, G = 12, 9.81
MOTION = ["pos", "vel", "heading", "spin", "body_pos", "body_vel", "body_angle", "body_spin"]
MATTER = ["mass", "radius", "friction", "max_force", "body_mass", "body_gyration", "body_friction"]


def vary(env, **spreads):
    """Add up to a spread to each named field, so that envs differ and no two gaps tie."""
    generator = torch.Generator().manual_seed(0)
    for name, spread in spreads.items():
        env.state[name][:] += spread * torch.rand(env.state[name].shape, generator=generator)


def rough(**world):
    env = workshop(N, **world)
    env.state.friction[:, :ROBOT], env.state.body_friction = 0.2, 0.2
    vary(env, mass=2.0, body_mass=2.0, friction=0.2, body_friction=0.2)
    return env


def chain_of_three_contacts():
    env = on_stage(rough(), {DISC: (-0.153, 0.01)}, [(0, 0), (0.204, 0.03), (0.408, -0.02)])
    env.state.body_table_friction = 0.02
    vary(env, pos=0.001, body_angle=0.01)
    return env, {DISC: (4.0, 0.3)}, ["body_table_friction", "part_core"], 2


def joints_and_a_blow():
    env = rough(planar_gravity=(0.0, -1.0))
    on_stage(env, {DISC: (-0.16, 0.05)}, [(0, 0), (0.4, 0), (0.8, 0)])
    env.state.joint_engaged[:, [ROD, HINGE]] = True
    put(env, vel=[(1.0, 0.0)])
    vary(env, body_pos=0.001, body_angle=0.01, body_spin=0.3)
    return env, {DISC: (2.0, 0.0)}, ["joint_anchors", "joint_rest"], 2


def bounces():
    env = on_stage(rough(), {DISC: (-0.2, 0.53)}, [(0, 0.6)])
    put(env, vel=[(1.5, 0.0)], body_vel=[(0.0, 0.8)])
    env.state.obstacle_restitution = 0.0
    vary(env, restitution=0.7, body_restitution=0.7, obstacle_restitution=0.7, body_angle=0.3)
    return env, {}, ["restitution", "body_restitution", "obstacle_restitution"], 0


def contact_bounce_and_joint():
    env, push, _, _ = chain_of_three_contacts()
    env.state.joint_engaged[:, HINGE], env.state.body_pos[:, 2] = True, tensor([0.604, 0.03])
    on_stage(env, {SHAPED: (0.87, 0.05)})
    vary(env, restitution=0.5, body_restitution=0.5, body_pos=0.001)
    put(env, vel=[(1.0, 0.0)])
    return env, push, ["restitution", "body_restitution", "joint_anchors"], 2


def shaped_agents():
    env = on_stage(rough(), {SHAPED: (-0.27, 0.04), DISC: (-0.4, -0.08)}, [(0, 0)])
    vary(env, heading=0.2, body_angle=0.1)
    return env, {SHAPED: (4.0, 0.0), DISC: (0.0, 4.0)}, ["part_core"], 0


def wall_grid():
    env = on_stage(rough(planar_gravity=(0.0, -G)), bodies=[(3.2, FLOOR + 0.12)])
    put(env, body_vel=[(1.5, 0.0)])
    vary(env, body_angle=0.1, body_pos=0.01)
    return env, {}, ["part_core"], 0


def seam():
    env = on_stage(rough(planar_gravity=(0.0, -G)), bodies=[(-0.25, 1.11)])
    put(env, body_vel=[(1.5, 0.0)])
    vary(env, body_angle=0.03, body_pos=0.01)
    return env, {}, ["part_core"], 0


def wheels_and_a_servo():
    env = on_stage(rough(), {ROBOT: (0, 0), SERVO: (0.03, -0.105)}, [(0.203, 0.02)])
    vary(env, max_force=20.0, heading=0.02, body_table_friction=0.4)
    return env, {SERVO: (0.1, 0.5), ROBOT: (0.2, 0.1)}, ["body_table_friction"], 0


def grasp():
    env = on_stage(rough(), {DISC: (-0.16, 0.03)}, [(0, 0)])
    env.state.grasp_force = 0.1
    vary(env, body_angle=0.05, vel=0.2)
    return env, {DISC: (4.0, 1.0)}, [], 0


SCENES = [chain_of_three_contacts, joints_and_a_blow, bounces, contact_bounce_and_joint]
SCENES += [shaped_agents, wall_grid, seam, wheels_and_a_servo, grasp]


@pytest.mark.parametrize("scene", SCENES)
def test_a_scene(scene):
    """The loss holds all motion and the contact forces. `reached` is a body that must be moved."""
    env, pushes, fields, reached = scene()
    actions = torch.zeros(6, N, 4, 2, dtype=torch.float64) + 0.01
    for i, push in pushes.items():
        actions[:, :, i] = tensor(push)
    for names in (MOTION, MATTER, fields):
        errors = gradient_errors(env, actions, names)
        assert len(errors) >= N // 3
        assert errors.max() < 1e-5
    before = env.state.body_vel[:, reached, 0].clone()
    assert ((run(env, 6, actions[0]).body_vel[:, reached, 0] - before).abs() > 1e-3).sum() > N / 2


def test_gradients_recover_a_bodys_mass_and_friction():
    """From the path of a box that a known force pushes off centre, and then lets slide."""
    env = on_stage(workshop(), {DISC: (-0.16, 0.02)}, [(0, 0)])
    start = {k: v.clone() for k, v in dict(env.state).items()}
    push = torch.zeros(1, 4, 2, dtype=torch.float64)
    push[0, DISC, 0] = 5.0

    def path(logs):
        mass, friction = logs.exp()[:, None, None].expand(2, 1, 3)
        state, points = start | {"body_mass": mass, "body_table_friction": friction}, []
        for step in range(12):
            state, _ = env.pure_step(state, push * (step < 6))
            points.append(state["body_pos"][0, 0])
        return torch.stack(points)

    truth, logs = tensor([1.7, 0.12]), tensor([1.0, 0.05]).log().requires_grad_()
    seen = path(truth.log())
    optimiser = torch.optim.LBFGS([logs], max_iter=30, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        error = (100 * (path(logs) - seen)).square().sum().log1p()
        error.backward()
        return error

    optimiser.step(loss)
    assert (logs.exp() / truth - 1).abs().max() < 0.007
