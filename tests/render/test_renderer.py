import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import swarp
from swarp.registry import BUILT_IN
from swarp.render import OVERLAYS, Renderer, overlays
from swarp.render.contacts import contact_points
from swarp.render.palette import AGENTS, NAMED, mix
from swarp.render.row import Row
from swarp.scenarios.tag import Tag


def colour_at(frame, point):
    """In a frame with no HUD, of an arena of half extent 1 that fills 96% of it."""
    size = len(frame)
    x, y = (size / 2 + 0.48 * size * float(v) for v in (point[0], -point[1]))
    return tuple(frame[int(y), int(x)].tolist())


@pytest.mark.parametrize("name", BUILT_IN)
def test_drawing_changes_no_trajectory(name, started):
    drawn, plain = started(name, n_envs=3), started(name, n_envs=3)
    renderer, policy, obs = Renderer(drawn, 200, "all"), swarp.expert(plain), plain.observe()
    for _ in range(4):
        actions = policy(obs)
        obs = plain.step(actions)[0]
        assert torch.equal(renderer.step(actions)[0], obs)
        frame = renderer.frame(1, mosaic=3)
    assert frame.shape == (200, 200 * drawn.world.dims, 3)
    assert frame.dtype == np.uint8
    assert all(torch.equal(drawn.state[field], plain.state[field]) for field in plain.state)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_scenario_adds_its_marks(name, started, monkeypatch):
    env = started(name)
    marked = env.render(overlays=())
    monkeypatch.setattr(type(env.scenario), "draw", lambda *_: None)
    assert (marked != env.render(overlays=())).any(-1).sum() > 500


def test_only_the_drawn_envs_are_touched_and_no_field_is_exposed(started):
    class Sizes(TorchDispatchMode):
        largest = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if not func.is_view:
                sizes = [arg.numel() for arg in args if isinstance(arg, torch.Tensor)]
                self.largest = max([self.largest, *sizes])
            return func(*args, **kwargs or {})

    env = started("pusht", n_envs=2048)
    renderer = Renderer(env, 100, "all")
    renderer.step(torch.zeros(2048, 4, 2))
    exposed = set(env.runtime.store.shown)
    with Sizes() as sizes:
        renderer.frame(2000, mosaic=[5, 6])
    assert 0 < sizes.largest < 2048
    assert set(env.runtime.store.shown) == exposed


def test_things_are_drawn_where_the_envs_own_state_has_them(started):
    env = started("giveway", n_envs=2)
    env.state.pos[1, 0], env.state.radius[1, 0] = torch.tensor([0.5, 0.4]), 0.2
    env.state.obstacle_pos[1, 2] = 9.0
    first, second = (env.render(k, overlays=()) for k in range(2))
    assert colour_at(first, (0.5, 0.58)) == colour_at(first, (-0.6, 0.6)) == NAMED["wall"]
    assert colour_at(second, (0.5, 0.58)) == AGENTS[0]
    assert colour_at(second, (0.5, 0.62)) == NAMED["wall"]
    assert colour_at(second, (-0.6, 0.6)) == NAMED["floor"]


def test_a_body_turns_anticlockwise_and_has_no_seam(started):
    env = started("pusht")
    env.state.pos, env.state.goal = -0.9, 0.7
    env.state.body_pos, env.state.body_angle = 0.0, torch.pi / 2 + 0.05
    frame = env.render(overlays=())
    assert {colour_at(frame, (x, 0.01)) for x in np.linspace(-0.13, 0.28, 200)} == {NAMED["body"]}
    assert colour_at(frame, (-0.25, 0.01)) == NAMED["floor"]


def test_a_disc_has_its_true_area_and_moves_by_parts_of_a_pixel(started):
    env, centres = started(), []
    env.state.goal, env.state.pos = 0.9, -0.9
    empty = env.render(overlays=())
    for x in (0.25, 0.25 + 0.5 / 288):
        env.state.pos[0, 0] = torch.tensor([x, 0.25])
        frame = env.render(overlays=())
        assert abs((frame != empty).any(-1)[200:256].sum() - np.pi * 14.9**2) < 20
        ink = 255.0 - frame[200:256, 345:400, 0]
        centres.append((ink.sum(0) * np.arange(55)).sum() / ink.sum())
    assert centres[1] - centres[0] == pytest.approx(0.5, abs=0.1)


def test_a_field_is_shaded_where_it_is_sensed(started):
    env = started("sampling")
    env.state.pos, env.state.emptied = 0.9, True
    env.state.profile = 1.0
    env.state.emptied[0, 2, 12] = False
    frame = env.render(overlays=())
    assert colour_at(frame, (0.56, -0.69))[0] < 60
    assert colour_at(frame, (-0.69, 0.56)) == colour_at(frame, (0.56, 0.69)) == NAMED["floor"]


def test_height_shows_from_the_side_alone_and_tilt_shows_too(started):
    env = started("quadrotor")
    level = env.render(overlays=())
    env.state.pos[..., 2] += 0.3
    higher = env.render(overlays=())
    assert (level[:, :600] == higher[:, :600]).all()
    assert (level[:, 600:] != higher[:, 600:]).any()
    env.state.attitude = torch.tensor([0.0, 0.3827, 0.0, 0.9239])
    assert (env.render(overlays=())[:, 600:] != higher[:, 600:]).any()


def test_a_scenario_with_no_hook_gets_its_goals_marked(started, monkeypatch):
    env = started()
    own = env.render()
    monkeypatch.delattr(swarp.Task, "draw")
    assert (env.render() == own).all()


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_overlay_draws_something(overlay, started):
    env = started(lidar=swarp.Lidar())
    env.state.pos[0, 0] = torch.tensor([0.9, 0.0])
    shown, bare = Renderer(env, 200, overlay), Renderer(env, 200, ())
    for _ in range(3):
        shown.step(torch.full((1, 4, 2), 0.7))
        frame = shown.frame()
    assert (frame != bare.frame()).any()


def test_rays_end_where_the_envs_lidar_says(started):
    env = started(lidar=swarp.Lidar())
    env.state.pos[0, :2], env.state.heading = torch.tensor([[0.8, 0.0], [0.8, 0.2]]), torch.pi / 2
    ends, hits = overlays.lidar_ends(Row(env, 0), env.scenario.lidar)
    lengths = np.linalg.norm(ends - env.state.pos[0, :, None].numpy(), axis=-1)
    np.testing.assert_allclose(lengths, env.observe()[0, :, -12:], atol=1e-5)
    np.testing.assert_allclose(ends[0, [0, 9]], [[0.8, 0.15], [1.0, 0.0]], atol=1e-5)
    assert hits[0, [0, 3, 9]].tolist() == [True, False, True]


def test_contacts_are_where_things_touch_and_may_collide(started):
    env = started("giveway")
    env.state.pos = torch.tensor([[0.3, 0.0], [0.4, 0.0], [0.02, 0.5], [0.0, -0.95]])
    points = contact_points(Row(env, 0))
    np.testing.assert_allclose(points, [[0.35, 0.0], [0.07, 0.5], [0.0, -1.0]], atol=1e-6)
    env.state.collides_with = 0
    assert len(contact_points(Row(env, 0))) == 1


@pytest.mark.parametrize(
    ("mode", "action"), [("continuous", [9.0, 0.0]), ("multi_discrete", [2, 1]), ("discrete", 7)]
)
def test_actions_of_every_mode_are_read_alike(mode, action, started):
    space = started(action_mode=mode, backend="torch").action_space
    assert space.efforts(np.array(action), 0, [1.0, 1.0]).tolist() == [1, 0]


def test_a_dead_agent_touches_nothing_and_overlays_take_their_groups_colours(started):
    env = started("tag", n_agents=5)
    env.state.pos[0] = torch.tensor([[x / 4, env.scenario.extent - 0.05] for x in range(-2, 3)])
    env.state.alive[0, 4] = False
    assert len(contact_points(Row(env, 0))) == 4

    class Watchful(Tag):
        def world(self):
            return super().world().replace(n_neighbours=1)

    env = started(Watchful, n_agents=5)
    env.state.pos[0] = torch.tensor([[x / 2.5, 0.0] for x in range(-2, 3)])
    canvas = Mock(row=Row(env, 0))
    overlays.draw_neighbours(canvas)
    drawn = [call.args[1] for call in canvas.line.call_args_list[5:]]
    assert drawn == [mix(group, "floor", 0.2) for group in (0, 0, 0, 1, 1)]


def test_history_follows_an_episode_and_ends_with_it(started):
    env = started()
    renderer, policy = Renderer(env, 300, ["hud", "trails", "actions"]), swarp.expert(env)
    for _ in range(2):
        obs, total, ended = env.observe(), 0.0, False
        while not ended:
            obs, reward, ended, _, _ = renderer.step(policy(obs))
            total += float(reward.mean())
            frame = renderer.frame()
        assert renderer._history.last_step(Row(env, 0)).total == pytest.approx(total, abs=1e-4)
        assert renderer._outcome(Row(env, 0))[0] == "solved"
        assert (frame[:14, 240:, 1].astype(int) - frame[:14, 240:, 0] > 80).any()  # green words
        env.reset()
        assert (renderer.frame() == env.render(size=300)).all()


def test_a_mosaic_shows_each_env_in_its_tile(started):
    env = started(n_envs=8)
    renderer = Renderer(env, 200)
    before = renderer.frame(5, mosaic=4)
    assert list(renderer.tiles) == [4, 5, 6, 7]
    assert (before[:, :200] == env.render(5, 200)).all()
    env.state.pos[6] *= 0.5
    ys, xs = (renderer.frame(5, mosaic=4) != before).any(-1).nonzero()
    assert len(xs)
    assert all(renderer.tiles[6].collidepoint(int(x), int(y)) for x, y in zip(xs, ys, strict=True))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["flocking", "quadrotor", "pusht"])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e30])
def test_a_broken_state_can_still_be_looked_at(name, value, started):
    env = started(name)
    env.state.pos[0, 0] = env.state.vel[0, 1] = value
    assert (env.render(overlays="all") == AGENTS[2]).all(-1).any()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"env_index": 1}, ValueError, "env_index must be at most 0"),
        ({"env_index": 0.5}, TypeError, "env_index must be int"),
        ({"size": 3}, ValueError, "size must be at least 64"),
        ({"overlays": ["trail"]}, ValueError, "Did you mean 'trails'"),
        ({"mosaic": [0, 4]}, ValueError, "env_index must be at most 0"),
        ({"mosaic": -1}, ValueError, "mosaic must be at least 0"),
    ],
)
def test_bad_options_are_named(options, error, message, started):
    with pytest.raises(error, match=message):
        started().render(**options)


def test_an_env_is_reset_before_it_is_drawn():
    with pytest.raises(RuntimeError, match="reset"):
        swarp.make("navigation").render()


def test_a_frame_does_not_depend_on_what_memory_held_before(started):
    program = """
import sys, swarp
env = swarp.make("navigation", n_envs=3, device="cpu", seed=0)
env.reset()
sys.stdout.buffer.write(env.render(2, 200, "all", mosaic=3).tobytes())
"""
    other_heap = os.environ | {"PYTHONMALLOC": "malloc"}
    frame = subprocess.check_output([sys.executable, "-c", program], env=other_heap)
    assert frame == started(n_envs=3).render(2, 200, "all", mosaic=3).tobytes()


def test_the_extra_is_loaded_late_quietly_and_named_when_missing(tmp_path):
    program = """
import os, sys, swarp
from swarp.cli import main
os.environ.pop("PYGAME_HIDE_SUPPORT_PROMPT", None)
env = swarp.make("giveway")
env.reset()
assert "pygame" not in sys.modules
sys.modules["pygame"] = None
main(["demo", "giveway", "--envs", "2"])
del sys.modules["pygame"]
env.render()
assert not sys.modules["pygame"].display.get_init()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "solve rate: " in done.stdout
    assert done.stdout.endswith('pip install ".[viz]"\n')
    assert not list(tmp_path.iterdir())
