"""Whoever writes the state, parameters stay in range and a body's inertia follows its shapes."""

import math

import pytest
import torch
from sandbox import sandbox
from twins import assert_same, play, started

import swarp
from swarp import (
    Body,
    Box,
    Capsule,
    Circle,
    Holonomic,
    SimulationError,
    WallGrid,
    WorldConfig,
    vec2,
)
from swarp._world.shapes import area_and_moment
from swarp.scenarios.transport import Transport

pytestmark = pytest.mark.xdist_group("navigation")


@pytest.mark.parametrize("name", ["mass", "radius", "max_speed"])
@pytest.mark.parametrize("value", [-1.0, 0.0, math.nan, math.inf])
def test_a_bad_parameter_is_refused_by_name(name, value):
    env, twin = started(), started()
    message = rf"state\.{name} must be finite and above 0, got {value:g} at "
    with pytest.raises(ValueError, match=message):
        setattr(env.state, name, value)
    assert_same(play(env, 1), play(twin, 1))

    field, actions = env.state[name], torch.zeros(5, 4, 2)
    assert_same(play(env, 1), play(twin, 1))
    field[3, 1] = value
    calls = env.observe, env.snapshot, lambda: env.step(actions), lambda: env.rollout(actions[None])
    for call in calls:
        with pytest.raises(ValueError, match=message + r"\[3, 1\]"):
            call()
    field[3, 1] = twin.state[name][3, 1]
    assert_same(play(env, 1), play(twin, 1))


def test_each_agent_has_the_range_of_its_own_model():
    env = started("speaker_listener", backend="torch")
    env.state.max_speed *= 2.0  # the speaker's is 0, and must be
    with pytest.raises(ValueError, match=r"at most 0, got 1 at \[0, 0\]"):
        env.state.max_speed = 1.0


@pytest.mark.parametrize(
    "name", ["body_mass", "body_drag", "body_gyration", "part_core", "obstacle_rounding", "outline"]
)
def test_bodies_and_shapes_have_ranges_too(name):
    env = started("joint_passage", backend="torch")
    with pytest.raises(ValueError, match=rf"state\.{name} must be"):
        setattr(env.state, name, -0.1)


class Crate(swarp.Scenario):
    """A box, whose reset gives env `e` the half length `length * (1 + e)`."""

    n_agents: int = 1
    length: float = 0.1
    weight: float = 1.0

    def world(self):
        box = Body(shapes=[Box(size=(0.2, 0.1))], pos=(0.0, 0.8))
        return WorldConfig(agents=[Holonomic()], bodies=[box])

    def reset_env(self, e):
        self.part_core[e, 0] = vec2(self.length * (1 + int(self.env_index[e])), 0.05)

    def reset(self, e, i):
        self.mass[e, i] = self.weight if e == 1 else 1.0


def gyration_of_box(half_sizes):
    return (half_sizes.square().sum(-1) / 3).sqrt()


@pytest.mark.parametrize("backend", ["warp", "python"])
def test_what_a_reset_hook_sets_is_followed_and_checked(backend):
    env = started(Crate, backend=backend)
    assert env.state.part_core[:, 0, 0].tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    torch.testing.assert_close(env.state.body_gyration, gyration_of_box(env.state.part_core))
    env.configure(weight=-1.0)
    with pytest.raises(SimulationError, match=r"state\.mass must be finite and above 0.* env 1$"):
        env.reset()


def test_what_a_torch_hook_sets_is_followed_and_checked():
    class Drawn(Transport):
        weight: float = 1.0

        def torch_reset(self, s):
            s.part_core, s.part_rounding = 0.05 + 0.05 * s.uniform(1, 2), 0.0
            s.body_mass = torch.where(s.env_index == 2, self.weight, 1.0)[:, None]

    env = started(Drawn)
    torch.testing.assert_close(env.state.body_gyration, gyration_of_box(env.state.part_core))
    env.configure(weight=math.ulp(0.0))  # zero, in float32
    with pytest.raises(SimulationError, match=r"state\.body_mass must be .* env 2$"):
        env.reset()


class Burning(swarp.Scenario):
    """Each agent of env `e` burns `0.1 * e` of its mass of 1 in a frame."""

    def update(self, e, i):
        self.mass[e, i] -= 0.1 * int(self.env_index[e])


@pytest.mark.parametrize("backend", ["warp", "python"])
def test_what_an_update_hook_sets_is_checked(backend):
    env = started(Burning, backend=backend)
    play(env, 2)
    with pytest.raises(SimulationError, match=r"state\.mass must be finite and above 0.* env 4$"):
        play(env, 1)


def test_the_frames_after_an_ending_are_not_checked():
    env = started(Burning, frame_skip=3, max_steps=2)
    play(env, 1)
    env.max_steps = 3
    env.reset()
    with pytest.raises(SimulationError, match=r"state\.mass must be"):
        play(env, 1)


def test_a_step_hook_that_resizes_a_part_must_set_its_inertia():
    class Growing(Crate):
        def update_env(self, e):
            self.part_rounding[e, 0] = 0.01

    with pytest.raises(swarp.ScenarioError, match="must also write the body's 'body_gyration'"):
        swarp.make(Growing)


def test_inertia_follows_a_resized_part_unless_it_is_set_too():
    env = started("transport", backend="torch")
    half = torch.tensor([0.2, 0.1], requires_grad=True)
    env.state.part_core, env.state.part_rounding = half, 0.0
    torch.testing.assert_close(env.state.body_gyration, gyration_of_box(half).expand(5, 1))
    pair = env.state.body_gyration[0, 0], gyration_of_box(half)
    torch.testing.assert_close(*(torch.autograd.grad(each, half) for each in pair))

    env.detach()
    env.state.part_core[2] *= 0.5
    env.observe()
    torch.testing.assert_close(env.state.body_gyration, gyration_of_box(env.state.part_core))

    env.state.body_gyration, env.state.part_core = 0.25, 0.1
    for call in (lambda: play(env, 2), env.detach, env.reset, lambda: env.restore(env.snapshot())):
        call()
        env.observe()
        assert (env.state.body_gyration == 0.25).all()
        assert (env.state.part_core == 0.1).all()

    env.state.part_core = 0.0
    with pytest.raises(ValueError, match=r"state\.body_gyration must be finite"):
        env.observe()


def test_a_parts_moment_is_the_integral_over_it():
    x, y, a, b, r = 0.3, -0.2, 0.25, 0.1, 0.15
    ticks = (torch.arange(1000, dtype=torch.float64) + 0.5) / 1000 - 0.5
    points = torch.cartesian_prod(ticks, ticks)
    inside = points[(points.abs() - torch.tensor([a, b])).relu().norm(dim=1) < r]
    moment = (inside + torch.tensor([x, y])).square().sum()
    expected = len(inside) / len(points), float(moment) / len(points)
    assert area_and_moment(x, y, a, b, r) == pytest.approx(expected, rel=1e-4)


def test_a_body_of_several_parts_gets_the_inertia_that_it_would_be_made_with():
    def dumbbell(size):
        class Dumbbell(swarp.Scenario):
            def world(self):
                ends = [Circle(radius=size, pos=(x, 0.0)) for x in (-0.2, 0.2)]
                body = Body(shapes=[*ends, Capsule(length=0.4, radius=size / 4)])
                bodies = [Body(shapes=[Circle(radius=0.1)]), body]
                return WorldConfig(agents=[Holonomic()] * 4, bodies=bodies)

        return swarp.make(Dumbbell, backend="python", device="cpu")

    small, large = dumbbell(0.05), dumbbell(0.1)
    small.state.part_rounding = large.state.part_rounding
    torch.testing.assert_close(small.state.body_gyration, large.state.body_gyration)


def test_inertia_follows_the_parts_about_a_given_centre_unless_it_is_given():
    disc = Body(shapes=[Circle(radius=0.1)])
    bodies = [disc.replace(centre=(0.05, 0.0)), disc.replace(inertia=disc.inertia)]
    env = sandbox(WorldConfig(agents=[Holonomic()], bodies=bodies), backend="torch")
    env.state.part_rounding = 0.2
    assert env.state.body_gyration[0].square().tolist() == pytest.approx([0.02 + 0.05**2, 0.005])


IN_THE_WALL = torch.tensor([-0.4, 0.2])


class Room(swarp.Scenario):
    """Six cells, of which the top left is a wall. A reset puts env 1's agent at `x`."""

    n_agents: int = 1
    x: float = 0.4

    def world(self):
        grid = WallGrid(blocked=[[1, 0, 0], [0, 0, 0]])
        return WorldConfig(agents=[Holonomic()], wall_grid=grid)

    def reset(self, e, i):
        self.pos[e, i] = vec2(self.x if e == 1 else 0.0, 0.2)


class TorchRoom(Room):
    def reset(self, e, i):
        self.pos[e, i] = vec2(0.0, 0.2)

    def torch_reset(self, s):
        s.pos[s.env_index == 1, 0, 0] = self.x


@pytest.mark.parametrize("scenario", [Room, TorchRoom])
def test_an_agent_cannot_be_put_in_a_wall(scenario):
    env = started(scenario)
    env.state.pos[3, 0] = IN_THE_WALL * torch.tensor([1, -1])
    play(env, 1)
    env.state.pos[3, 0] = IN_THE_WALL
    for _ in range(2):
        with pytest.raises(ValueError, match=r"state\.pos puts agent 0 of env 3 in a wall"):
            play(env, 1)
    env.reset()
    play(env, 1)
    env.configure(x=-0.4)
    with pytest.raises(SimulationError, match=r"state\.pos puts an agent in a wall .* env 1$"):
        env.reset()


def test_a_wall_cannot_be_put_on_an_agent():
    env = started("maze", backend="torch", n_envs=2)
    env.state.wall_cells[1] = True
    with pytest.raises(ValueError, match="agent 0 of env 1 in a wall"):
        play(env, 1)
