"""Gradients through contacts, joints and bounces, against central differences."""

import pytest
import torch
from sandbox import put, run, tensor
from workshop import DISC, FLOOR, HINGE, ROBOT, ROD, SERVO, SHAPED, on_stage, workshop

pytestmark = [pytest.mark.xdist_group("workshop"), pytest.mark.slow]

N, STEPS, G = 12, 5, 9.81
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
    # The boxes meet at corners, since two rough points of a face do not fix their forces.
    vary(env, restitution=0.5, body_restitution=0.5, body_pos=0.001, body_angle=0.02)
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


def slope_errors(env, actions, inputs, outputs):
    """The relative error of a rollout's slope along a random direction, in each env without a kink.

    Impacts curve too sharply for `gradient_errors`, which finds kinks by one-sided differences.
    Here two central differences must agree.
    """
    torch.manual_seed(0)
    start = {name: env.state[name].clone() for name in env.state} | {"actions": actions}
    ways = {name: torch.randn_like(start[name]) for name in ["actions", *inputs]}
    weights = {name: torch.randn_like(start[name][0]) for name in outputs}

    def loss(shift):
        moved = {
            k: start[k] + (way.movedim(0, -1) * shift).movedim(-1, 0) for k, way in ways.items()
        }
        state, total = start | moved, 0.0
        pushes = state.pop("actions")
        for _ in range(STEPS):
            state, _ = env.pure_step(state, pushes)
            total += sum((state[name] * weights[name]).flatten(1).sum(1) for name in outputs)
        return total

    zero = torch.zeros(N, dtype=torch.float64, requires_grad=True)
    [exact] = torch.autograd.grad(loss(zero).sum(), zero)
    with torch.no_grad():
        near, far = ((loss(zero + step) - loss(zero - step)) / (2 * step) for step in (1e-7, 3e-7))
    scale = far.abs() + 0.1 * far.abs().median()
    return ((exact - far).abs() / scale)[(near - far).abs() < 3e-6 * scale]


def check(scene, outputs):
    """`reached` is a body whose motion the scene must change."""
    env, pushes, fields, reached = scene()
    actions = torch.full((N, 4, 2), 0.01, dtype=torch.float64)
    for i, push in pushes.items():
        actions[:, i] = tensor(push)
    for inputs in (MOTION, MATTER + fields):
        errors = slope_errors(env, actions, inputs, outputs)
        assert len(errors) >= N // 2
        assert errors.max() < 1e-5
    before = env.state.body_vel[:, reached, 0].clone()
    changed = (run(env, STEPS, actions).body_vel[:, reached, 0] - before).abs() > 1e-3
    assert changed.sum() > N / 2


@pytest.mark.parametrize("scene", SCENES)
def test_the_gradient_of_motion(scene):
    check(scene, MOTION)


@pytest.mark.parametrize("scene", [chain_of_three_contacts, shaped_agents, bounces])
def test_the_gradient_of_contact_forces(scene):
    check(scene, ["contact_force", "body_contact_force"])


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
