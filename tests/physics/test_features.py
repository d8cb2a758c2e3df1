"""Restitution, agents' shapes, wall grids, contact forces and switched joints, by closed forms."""

import math

import pytest
import torch
from sandbox import close, put, run, tensor
from workshop import DISC, FLOOR, ROBOT, ROD, SHAPED, SQUARE, WELD, on_stage, workshop

from swarp import Body, Box, Capsule

pytestmark = pytest.mark.xdist_group("workshop")

G = 9.81


@pytest.mark.parametrize(("of_disc", "of_body"), [(0.0, 0.0), (0.6, 0.2), (0.0, 0.5), (1.0, 0.0)])
@pytest.mark.parametrize("mass", [0.01, 1.0, 100.0])
def test_an_impact_rebounds_by_the_larger_restitution(of_disc, of_body, mass):
    body = Body(shapes=[SQUARE], mass=mass, restitution=of_body)
    env = on_stage(workshop(bodies=[body], restitution=of_disc), {DISC: (-0.203, 0)}, [(0, 0)])
    put(env, vel=[(1.0, 0.0)])
    s, gained = run(env, 3), (1 + max(of_disc, of_body)) / (1 + mass)
    close(s.body_vel[0, 0], [gained, 0.0])
    close(s.vel[0, DISC], [1 - mass * gained, 0.0])


@pytest.mark.parametrize(("of_disc", "of_obstacle"), [(0.0, 0.7), (0.4, 0.0)])
def test_an_obstacle_turns_back_only_the_normal_velocity(of_disc, of_obstacle):
    slab = Box(size=(1.0, 0.2), restitution=of_obstacle)
    env = on_stage(workshop(obstacle=slab, restitution=of_disc), {DISC: (0, 0.203)})
    put(env, vel=[(0.5, -1.0)])
    close(run(env, 3).vel[0, DISC], [0.5, max(of_disc, of_obstacle)])


@pytest.mark.parametrize("restitution", [0.5, 0.8, 1.0])
def test_a_ball_rises_to_its_restitution_squared_of_its_drop(restitution):
    env = workshop(restitution=restitution, planar_gravity=(0.0, -G), dt=0.01)
    on_stage(env, {DISC: (2.0, FLOOR + 1.05)})
    heights = tensor([float(run(env, 1).pos[0, DISC, 1]) - FLOOR - 0.05 for _ in range(100)])
    close(heights[50:].max(), restitution**2, 0.01)


def test_a_bouncing_ball_comes_to_rest():
    env = workshop(restitution=0.5, planar_gravity=(0.0, -G))
    s = run(on_stage(env, {DISC: (2.0, FLOOR + 0.25)}), 30)
    close(s.pos[0, DISC, 1], FLOOR + 0.05, 1e-3)
    close(s.vel[0, DISC], 0.0, 1e-3)


@pytest.mark.parametrize("shape", [Box(size=(0.3, 0.1)), Capsule(length=0.2, radius=0.05)])
@pytest.mark.parametrize(("heading", "reach"), [(0.0, 0.15), (math.pi / 2, 0.05)])
def test_a_shaped_agent_stops_at_its_outline(shape, heading, reach):
    env = on_stage(workshop(shape=shape), {SHAPED: (3.7, 0.0)})
    env.state.heading[:, SHAPED], env.state.vel[:, SHAPED] = heading, tensor([1.0, 0.0])
    s = run(env, 8)
    close(s.pos[0, SHAPED], [4.0 - reach, 0.0])
    close(s.heading[0, SHAPED], heading)


def test_a_blow_off_centre_turns_a_shaped_agent():
    env = on_stage(workshop(dt=1e-5), {SHAPED: (0, 0), DISC: (0.1, -0.1)})
    put(env, vel=[(0.0, 1.0)])
    inertia = (0.3**2 + 0.1**2) / 12
    impulse = 1 / (2 + 0.1**2 / inertia)
    s = run(env, 1)
    close(s.vel[0, :2], [(0.0, 1 - impulse), (0.0, impulse)], 1e-4)
    close(s.spin[0, SHAPED], impulse * 0.1 / inertia, 1e-3)
    spin, heading = float(s.spin[0, SHAPED]), float(s.heading[0, SHAPED])
    env.state.layer = 0
    close(run(env, 10).heading[0, SHAPED], heading + spin * 1e-4)


def test_a_shaped_robot_that_drives_at_a_wall_askew_is_turned_along_it():
    env = on_stage(workshop(), {ROBOT: (0.0, 1.85)})
    env.state.heading[:, ROBOT] = 0.5
    s = run(env, 30, [(0, 0)] * ROBOT + [(1.0, 0.0)])
    close(s.heading[0, ROBOT], 0.0, 0.01)
    close(s.pos[0, ROBOT, 1], 1.95, 1e-3)


@pytest.mark.parametrize("friction", [0.0, 0.2])
def test_a_body_slides_over_a_grids_cells_and_stops_at_one(friction):
    env = workshop(bodies=[Body(shapes=[SQUARE], friction=friction)], planar_gravity=(0.0, -G))
    put(on_stage(env, bodies=[(1.8, FLOOR + 0.1)]), body_vel=[(3.0, 0.0)])
    close(run(env, 10).body_vel[0, 0], [3.0 - 0.5 * friction * G, 0.0], 1e-6)
    s = run(env, 10)
    close(s.body_pos[0, 0], [3.4, FLOOR + 0.1], 1e-6)
    close(s.body_angle[0, 0], 0.0, 1e-6)
    close(s.body_contact_force[0, 0], [0.0, G], 1e-6)


def test_a_hook_reads_the_contact_force():
    """A disc of 1 kg pushes a box of 3 kg with 2 N. Its reward is the size of the force on it."""
    env = on_stage(workshop(bodies=[Body(shapes=[SQUARE], mass=3.0)]), {DISC: (-0.15, 0)}, [(0, 0)])
    push = torch.zeros(1, 4, 2, dtype=torch.float64)
    push[0, DISC, 0] = 2.0
    obs, reward, *_ = env.step(push)
    close(reward[0], [1.5, 0.0, 0.0, 0.0])
    close(obs[0, DISC, -4:], [-1.5, 0.0, 1.5, 0.0])
    close(env.step(-push)[1], 0.0)


def test_the_contact_force_of_an_impact_is_its_impulse_over_the_step():
    env = on_stage(workshop(restitution=0.5), {DISC: (3.93, 0.0)})
    put(env, vel=[(1.0, 0.0)])
    close(run(env, 1).contact_force[0, DISC], [-1.5 / 0.05, 0.0])


def test_a_hook_grasps_a_box_as_it_lies_and_lets_it_go():
    """The second env never grasps."""
    env = on_stage(workshop(2), {DISC: (-0.15, 0.0)}, [(0, 0)])
    env.state.body_angle[:, 0], env.state.heading[:, DISC] = math.pi / 2, 0.4
    env.state.grasp_force[0], env.state.release = 0.5, 11
    s = run(env, 1, [(2.0, 0.0)])
    assert s.joint_engaged[:, WELD].tolist() == [True, False]
    s = run(env, 10, [(-2.0, 0.0)])
    close(s.body_vel[:, 0], [(0.05 - 0.5, 0.0), (0.05, 0.0)])
    close(s.body_pos[0, 0] - s.pos[0, DISC], [0.15, 0.0])
    close(s.body_angle[0, 0], math.pi / 2)
    assert not s.joint_engaged.any()
    s = run(env, 5, [(-2.0, 0.0)])
    close(s.body_vel[0, 0], [-0.45, 0.0])
    close(s.vel[0, DISC], [-0.95, 0.0])
    env.state.joint_engaged[:, ROD] = True
    env.reset()
    assert not env.state.joint_engaged.any()


def test_a_body_takes_the_inertia_and_the_centre_that_it_is_given():
    """Its centre is 6 cm above its square's, so a blow at the square's middle turns it."""
    body = Body(shapes=[SQUARE], mass=2.0, inertia=0.05, centre=(0.0, 0.06))
    env = workshop(bodies=[Body(shapes=[SQUARE])] * 2 + [body], dt=1e-5)
    on_stage(env, {DISC: (-0.15, -0.06)}, [(1, 0), (2, 0), (0, 0)])
    put(env, vel=[(1.0, 0.0)])
    impulse, s = 1 / (1 + 1 / 2 + 0.06**2 / 0.05), run(env, 1)
    close(s.body_vel[0, 2], [impulse / 2, 0.0], 1e-5)
    close(s.body_spin[0, 2], impulse * 0.06 / 0.05, 1e-5)


@pytest.mark.parametrize(("centre", "tips"), [(0.04, False), (0.06, True)])
def test_a_box_tips_once_its_centre_is_past_the_edge(centre, tips):
    body = Body(shapes=[SQUARE], centre=(centre, 0.0), friction=1.0)
    env = on_stage(workshop(bodies=[body], planar_gravity=(0.0, -G)), bodies=[(0.95 + centre, 1.1)])
    angle = float(run(env, 10).body_angle[0, 0])
    assert angle < -0.1 if tips else abs(angle) < 1e-6
