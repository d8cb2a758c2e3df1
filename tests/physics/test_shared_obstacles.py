"""Many obstacles are stored once and indexed, and nothing but the speed shows it."""

import math
import pickle

import numpy as np
import pytest
import torch
from sandbox import TEE, Sandbox, close, random_actions

import swarp
from swarp import Body, Box, Capsule, Circle, Holonomic, Lidar, Scenario, WorldConfig, vec2
from swarp._world.obstacle_index import index_obstacles
from swarp.device import clearance
from swarp.interop.compile import compiled_warp_step
from swarp.reference import geometry
from swarp.reference.lidar import scan
from swarp.render.row import Fields
from swarp.testing.compare import named

HALF = 1.6


def clutter(n=60, seed=0, size=0.06):
    """Discs, boxes and thin walls, of which some overlap, with a long wall and a floor of tiles."""
    rng, shapes = np.random.default_rng(seed), []
    for k in range(n):
        place = {"pos": tuple(rng.uniform(-1.3, 1.3, 2)), "angle": rng.uniform(0, 7)}
        a, b = size * rng.uniform(0.3, 1.5, 2)
        kinds = Circle(radius=a), Box(size=(2 * a, b)), Capsule(length=3 * a, radius=0.0)
        shapes.append(kinds[k % 3].replace(**place, layer=1 if k % 7 else 0))
    tiles = [Box(size=(0.2, 0.1), pos=(0.2 * k - 1.0, -1.0)) for k in range(10)]
    return [*shapes, Capsule(length=2.0, radius=0.01, pos=(0.3, 0.6), angle=0.6), *tiles]


class Clutter(Sandbox):
    """Also observes its clearance, what its rays hit, and an obstacle's own field."""

    n_agents: int = 5
    lidar: Lidar | None = Lidar(n_rays=5, range=0.6)
    config: WorldConfig | None = None
    forces: bool = False
    size: float = 0.06

    def world(self):
        agent = Holonomic(control="force" if self.forces else "velocity", friction=0.2)
        bodies = [Body(shapes=TEE, pos=(0, -0.6)), Body(shapes=[Box(size=(0.1, 0.1))], pos=(1, 1))]
        return WorldConfig(
            agents=[agent] * self.n_agents,
            obstacles=clutter(size=self.size),
            bodies=bodies if self.forces else [],
            planar_gravity=(1.0, -2.0) if self.forces else None,
            half_extent=HALF,
            substeps=2,
        )

    def observe(self, e: int, i: int):
        return {
            "own": [self.pos[e, i], self.vel[e, i]],
            "rays": self.lidar.scan(e, i),
            "hit": self.lidar.indices(e, i),
            "clearance": clearance(self, e, self.pos[e, i]),
            "obstacle": self.obstacle_pos[e, i],
        }


def make(scenario=Clutter, **options):
    defaults = {"n_envs": 9, "dtype": torch.float64, "max_steps": 15, "auto_reset": True}
    env = swarp.make(scenario, device="cpu", **defaults | options)
    env.reset()
    return env


def is_shared(env):
    return "obstacle_pos" not in env.runtime.backend.buffers


def twins(**options):
    """An env that shares its obstacles, and one that tests each env's own one by one."""
    shared, plain = make(**options), make(**options)
    assert plain.state.obstacle_pos.shape == (plain.n_envs, 71, 2)
    plain.reset(seed=0)
    assert [is_shared(shared), is_shared(plain)] == [True, False]
    return shared, plain


def assert_same_steps(ours, theirs, steps=8):
    actions = random_actions(ours, steps, hold=10)
    results = (named(env.rollout(actions)) for env in (ours, theirs))
    torch.testing.assert_close(*results, rtol=0, atol=0)


LAYOUTS = {
    "mixed": clutter(300),
    "in a line": [Circle(radius=0.01, pos=(0.1 * k, 0)) for k in range(40)],
    "in a heap": [Box(size=(3, 2), angle=k) for k in range(40)],
    "far apart": [*clutter(40), Circle(radius=1.0, pos=(4000, -3000))],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_cell_lists_in_order_all_that_is_within_its_side(name):
    shapes = LAYOUTS[name]
    grids, sizes, lists = index_obstacles(shapes)
    pos, core, rounding, angle = (
        torch.tensor([getattr(shape, field) for shape in shapes], dtype=torch.float64)
        for field in ("pos", "core", "rounding", "angle")
    )
    axis, rng = torch.stack([angle.cos(), angle.sin()], 1), np.random.default_rng(1)
    points = pos.numpy()[rng.integers(len(shapes), size=200)] + rng.normal(0, 0.5, (200, 2))
    distances = geometry.from_shape(torch.tensor(points)[:, None], pos, axis, core, rounding)[1]
    assert grids[0, 2] < math.inf == grids[-1, 2]
    for (*corner, side), (columns, rows, first) in zip(grids, sizes, strict=True):
        x, y = np.clip((points - corner) / side, 0, (columns - 1, rows - 1)).astype(int).T
        for cell, row in zip(first + y * columns + x, distances.numpy(), strict=True):
            listed = lists[lists[cell] : lists[cell + 1]]
            assert (np.diff(listed) > 0).all()
            assert set(np.flatnonzero(row <= side)) <= set(listed)


def test_a_contacts_list_stays_short_among_many_obstacles():
    shapes = [Circle(radius=0.1, pos=(k % 100, k // 100)) for k in range(10_000)]
    grids, sizes, lists = index_obstacles(shapes)
    columns, rows, first = sizes[0]
    assert grids[0, 2] > 0.2
    assert np.diff(lists[first : first + columns * rows + 1]).max() <= 2


SLOW = pytest.mark.slow
OTHERS = [
    pytest.param({"forces": True}, id="solver", marks=SLOW),
    pytest.param({"schedule": "block", "dtype": torch.float32}, id="block", marks=SLOW),
    pytest.param({"schedule": "phased", "n_agents": 20}, id="phased", marks=SLOW),
]


@pytest.mark.parametrize("options", [pytest.param({}, id="projection"), *OTHERS])
def test_steps_are_the_same_without_the_index(options):
    assert_same_steps(*twins(**options), steps=60)


def gradient(env, step=swarp.Environment.step, before_backward=None):
    actions = random_actions(env, 12, hold=6).requires_grad_()
    loss = sum(step(env, action)[0].sin().sum() for action in actions)
    if before_backward:
        before_backward(env)
    return torch.autograd.grad(loss, actions)[0]


@SLOW
def test_gradients_are_the_same_without_the_index():
    shared, plain = twins(forces=True)
    assert torch.equal(gradient(shared), gradient(plain))
    assert is_shared(shared)


@pytest.mark.parametrize("reach", [0.05, 0.6, 50.0])
def test_lidar_and_clearance_agree_with_brute_force(reach):
    env = make(lidar=Lidar(n_rays=5, range=reach))
    env.state.pos = torch.rand(9, 5, 2, generator=torch.Generator().manual_seed(0)) * 3 - 1.5
    obs, s = env.observe(), Fields(dir(env.state), env.runtime.store.current)
    close(obs[..., env.obs_slices["rays"]], scan(s, env.world, env.scenario.lidar)[0])
    to_obstacles = geometry.from_obstacles(s, s.pos)[1].amin(-1)
    nearest = to_obstacles.minimum(HALF - s.pos.abs().amax(-1))
    close(obs[..., env.obs_slices["clearance"]][..., 2], nearest)
    close(obs[..., env.obs_slices["obstacle"]], s.obstacle_pos[:, :5])
    assert is_shared(env)


def test_pictures_are_the_same_without_the_index():
    shared, plain = twins()
    for extent in (0.1, 0.7):
        assert torch.equal(
            shared.raster(size=9, extent=extent), plain.raster(size=9, extent=extent)
        )
    assert (shared.render(size=96) == plain.render(size=96)).all()
    assert is_shared(shared)


@pytest.mark.parametrize("frame_stack", [1, 2])
def test_a_write_from_torch_counts_in_its_env_and_earlier_tensors_stay_live(frame_stack):
    shared, plain = twins(frame_stack=frame_stack)
    pos = shared.state.pos
    assert_same_steps(shared, plain)
    for env in (shared, plain):
        env.state.obstacle_pos[3] += 0.2
    assert_same_steps(shared, plain)
    assert torch.equal(pos, plain.state.pos)
    with pytest.raises(ValueError, match="obstacle_rounding must be finite and at least 0"):
        make().state.obstacle_rounding = -1.0


@SLOW
@pytest.mark.parametrize("step", [swarp.Environment.step, compiled_warp_step])
def test_a_gradient_is_of_the_obstacles_that_its_steps_met(step):
    expected = gradient(make(forces=True))
    for change in (lambda env: env.configure(size=0.1), lambda env: env.state.obstacle_pos):
        close(gradient(make(forces=True), step, change), expected)


def test_configure_moves_shared_obstacles():
    shared, plain = twins()
    for env in (shared, plain):
        env.configure(size=0.1)
    assert_same_steps(shared, plain)
    assert is_shared(shared)


def test_snapshots_pass_between_envs_that_share_and_envs_that_do_not():
    shared, plain = twins()
    plain.rollout(random_actions(plain, 3))
    shared.restore(plain.snapshot())
    plain.restore(shared.snapshot())
    assert is_shared(shared)
    assert is_shared(pickle.loads(pickle.dumps(shared)))
    plain.state.obstacle_pos[3] += 0.2
    shared.restore(plain.snapshot())
    assert_same_steps(shared, pickle.loads(pickle.dumps(plain)))
    assert torch.equal(shared.state.obstacle_pos, plain.state.obstacle_pos)


def test_pure_step_takes_the_obstacles_that_it_is_given():
    shared, plain = twins()
    plain.state.obstacle_pos[3] += 0.2
    actions = random_actions(plain, 1)[0]
    assert torch.equal(shared.pure_step(dict(plain.state), actions)[1][0], plain.step(actions)[0])


def test_a_captured_graph_keeps_obstacles_from_being_unshared(monkeypatch):
    env = make()
    with monkeypatch.context() as patch:
        patch.setattr(type(env.runtime.backend.queue), "capturing", lambda queue: True)
        env.step(random_actions(env, 1)[0])
    with pytest.raises(RuntimeError, match="before capturing"):
        env.state.obstacle_pos = 0.0


class Moving(Scenario):
    n_agents: int = 1

    def world(self):
        return WorldConfig(agents=[Holonomic()], obstacles=clutter(), half_extent=HALF)

    def reward(self, e: int, i: int):
        return 0.0

    def observe(self, e: int, i: int):
        return self.obstacle_pos[e, 0]


class MovedOnTheDevice(Moving):
    def reset_env(self, e: int):
        self.obstacle_pos[e, 0] = vec2(0.5)


class MovedInTorch(Moving):
    def torch_reset(self, s):
        s.obstacle_pos[:, 0] = 0.5


@pytest.mark.parametrize(
    ("scenario", "starts"),
    [
        (MovedOnTheDevice, None),
        (MovedInTorch, None),
        (Moving, {"obstacle_pos": torch.full((1, 71, 2), 0.5)}),
    ],
)
def test_a_reset_may_still_move_many_obstacles(scenario, starts):
    close(make(scenario, starts=starts).observe(), 0.5)
