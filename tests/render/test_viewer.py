"""Each test is a script that posts events to the real window, and yields to let a frame pass."""

import itertools
import types

import numpy as np
import pygame
import pytest
import torch

import swarp
from swarp.cli import main
from swarp.evaluation import idle_policy
from swarp.render import Viewer, raster, viewer
from swarp.render.driving import keyed_action
from swarp.render.row import Row


@pytest.fixture(autouse=True)
def no_display_and_a_steady_clock(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    ticks = itertools.count(step=1 / 16)
    monkeypatch.setattr(viewer, "time", types.SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr(viewer, "FPS", 0)


def post(kind, **details):
    pygame.event.post(pygame.event.Event(kind, **details))


def press(*keys):
    for key in keys:
        post(pygame.KEYDOWN, key=key)
        post(pygame.KEYUP, key=key)


def drag(start, stop, button=1, release=True):
    post(pygame.MOUSEBUTTONDOWN, pos=tuple(start), button=button)
    post(pygame.MOUSEMOTION, pos=tuple(stop))
    if release:
        post(pygame.MOUSEBUTTONUP, pos=tuple(stop), button=button)


def screen():
    return raster.pixels(pygame.display.get_surface())


@pytest.fixture
def play(monkeypatch):
    def run(start, script):
        flip, finished = pygame.display.flip, []

        def on_frame():
            flip()
            if next(script, "done") == "done":
                finished.append(True)
                post(pygame.QUIT)

        monkeypatch.setattr(pygame.display, "flip", on_frame)
        start()
        assert finished
        assert not pygame.display.get_init()

    return run


def test_play_pause_step_and_reset(started, play):
    env = started("giveway", n_envs=2)

    def script():
        yield from range(8)
        assert env.state.steps.tolist() == [10, 10]  # half a second
        press(pygame.K_SPACE)
        yield from range(3)
        assert env.state.steps[0] == 10
        press(pygame.K_PERIOD)
        yield from range(3)
        assert env.state.steps[0] == 11
        press(pygame.K_r)
        yield
        assert env.state.steps.tolist() == [0, 11]
        assert (screen()[:200, :200] == env.render(size=200)).all()
        press(pygame.K_SPACE)
        yield
        assert env.state.steps[0] == 1

    play(Viewer(env, size=200).run, script())


def test_an_ended_episode_rests_and_then_restarts(started, play):
    env = started(max_steps=2)

    def script():
        yield from range(10)
        assert (env.state.episode, env.state.steps) == (0, 2)
        yield from range(6)
        assert env.state.episode == 1

    play(Viewer(env, size=100).run, script())


def test_focus_mosaic_and_overlays(started, play):
    env = started(n_envs=3)
    window = Viewer(env, size=200, paused=True)

    def script():
        press(pygame.K_p, pygame.K_m, pygame.K_1, pygame.K_6)
        yield
        assert (screen()[:200, :400] == env.render(2, 200, ["neighbours"], mosaic=3)).all()
        drag(*[window.renderer.tiles[1].center] * 2)
        yield
        assert window.env_index == 1
        press(pygame.K_n, pygame.K_n, pygame.K_m)
        yield
        assert (window.env_index, window.renderer.tiles) == (0, {})

    play(window.run, script())


def test_zoom_keeps_the_point_under_the_mouse_and_a_pan_follows_it(started, play):
    env = started("sampling")
    window = Viewer(env, size=200, paused=True)

    def script():
        first, before = screen(), window.renderer.canvases[0].view
        post(pygame.MOUSEMOTION, pos=(50, 60))
        post(pygame.MOUSEWHEEL, y=2)
        post(pygame.MOUSEWHEEL, y=1)
        yield
        after = window.renderer.canvases[0].view
        assert after.scale == pytest.approx(before.scale * 1.2**3)
        np.testing.assert_allclose(after.point((50, 60)), before.point((50, 60)))
        drag((50, 60), (90, 40), button=3)
        yield
        panned = window.renderer.canvases[0].view
        np.testing.assert_allclose(panned.point((90, 40)), before.point((50, 60)))
        post(pygame.MOUSEWHEEL, y=99)
        yield
        drag((50, 60), (9000, 40), button=3)
        yield
        press(pygame.K_0)
        yield
        assert (screen() == first).all()

    play(window.run, script())


@pytest.mark.parametrize(
    ("name", "field", "element", "panel"),
    [
        ("navigation", "pos", (2,), 0),
        ("navigation", "goal", (1,), 0),
        ("formation", "slot", (0,), 0),
        ("shepherding", "pen", (), 0),
        ("pusht", "goal", (), 0),
        ("transport", "body_pos", (0,), 0),
        ("discovery", "target", (3,), 0),
        ("quadrotor", "goal", (1,), 1),
    ],
)
def test_a_drag_moves_one_thing_in_one_env(name, field, element, panel, started, play):
    env, seen = started(name, n_envs=2), []

    def policy(obs):
        seen.append(torch.equal(obs, env.observe()))
        return idle_policy(env)(obs)

    window = Viewer(env, policy, env_index=1, size=300, paused=True)

    def script():
        view, expected = window.renderer.canvases[panel].view, env.state[field].clone()
        drag(view.pixel(expected[(1, *element)].numpy()), view.place((0.25, 0.5)))
        yield
        expected[(1, *element)][view.axes] = torch.tensor([0.25, 0.5])
        torch.testing.assert_close(env.state[field], expected)
        press(pygame.K_PERIOD)
        yield
        assert seen == [True]

    play(window.run, script())


def test_a_box_is_held_by_its_outline_and_dragged_up_to_a_wall(depot, play):
    depot.state.heading[0, 0] = 0.5
    window = Viewer(depot, size=300, paused=True)

    def script():
        view = window.renderer.canvases[0].view
        drag(view.place((0.2, -0.2)), view.place((0.2, -0.2)))  # only in the circle around it
        yield
        assert not depot.state.pos[0, 0].any()
        drag(view.place((0.18, 0.24)), view.place((0.25, -9.0)))
        yield
        lowest = 0.3 * np.sin(0.5) + 0.15 * np.cos(0.5)
        np.testing.assert_allclose(depot.state.pos[0, 0], [0.25, lowest - 1.5])

    play(window.run, script())


def test_a_drag_passes_over_a_wall_of_the_grid(depot, play):
    window = Viewer(depot, size=300, paused=True)

    def script():
        view = window.renderer.canvases[0].view
        drag(view.place((0.0, 0.0)), view.place((1.0, 1.0)), release=False)
        yield
        assert not depot.state.pos[0, 0].any()
        post(pygame.MOUSEMOTION, pos=tuple(view.place((1.0, -0.5))))
        yield
        np.testing.assert_allclose(depot.state.pos[0, 0], [1.0, -0.5], atol=1e-6)

    play(window.run, script())


def test_a_held_agent_stays_under_the_mouse_and_inside_the_walls(started, play):
    env = started()
    window = Viewer(env, size=200)

    def script():
        view = window.renderer.canvases[0].view
        drag(view.pixel(env.state.pos[0, 1].numpy()), view.place((3.0, 0.0)), release=False)
        yield from range(5)
        assert env.state.steps > 3
        torch.testing.assert_close(env.state.pos[0, 1], torch.tensor([0.95, 0.0]))

    play(window.run, script())


@pytest.mark.parametrize(
    ("name", "key", "way"),
    [
        ("navigation", pygame.K_LEFT, [-1, 0]),
        ("quadrotor", pygame.K_UP, [0, 1, 0]),
        ("quadrotor", pygame.K_RIGHT, [1, 0, 0]),
        ("quadrotor", pygame.K_w, [0, 0, 1]),
    ],
)
def test_the_keys_drive_one_agent(name, key, way, started, play):
    env = started(name, n_envs=2)
    env.state.pos[:, :, :2] = torch.tensor([[0.6, -0.6], [0.0, 0.0], [-0.6, 0.6], [-0.6, -0.6]])
    env.state.goal = env.state.pos
    env.state.goal[:, 0, 0] += 0.3 * (name == "navigation")  # so that no episode ends
    policy = idle_policy(env) if name == "navigation" else swarp.expert(env)
    if name == "quadrotor":
        env.state.attitude = torch.tensor([0.0, 0.0, 0.6, 0.8])
        env.configure(goal_speed=1e-9)
        env.state.goal[:, 0, 2] += 0.05
    start = env.state.pos.clone()

    def script():
        press(pygame.K_d, pygame.K_d)
        post(pygame.KEYDOWN, key=key)
        yield from range(12)
        moved = env.state.pos - start
        assert moved[0, 1].norm() > 0.25
        assert moved[0, 1] @ torch.tensor(way, dtype=moved.dtype) > 0.9 * moved[0, 1].norm()
        assert max(moved[1].norm(), moved[0, [0, 2, 3]].norm()) < 0.15
        post(pygame.KEYUP, key=key)
        yield from range(16)
        assert env.state.vel[0, 1].norm() < 0.1

    play(Viewer(env, policy, size=64).run, script())


def test_up_and_left_drive_a_wheeled_agent_ahead_and_anticlockwise(started):
    env = started(dynamics="differential", backend="torch")
    action = keyed_action(Row(env, 0), 0, np.array([-1, 1, 0]))
    assert action.tolist() == env.action_bounds[1][0].tolist()


def test_the_command_opens_the_window(play):
    def script():
        assert pygame.display.get_caption()[0] == "swarp: giveway"
        yield

    play(lambda: main(["view", "giveway", "--size", "100"]), script())


def test_q_quits(started, monkeypatch):
    frames = []

    def flip():
        frames.append(press(pygame.K_q))
        assert len(frames) == 1

    monkeypatch.setattr(pygame.display, "flip", flip)
    Viewer(started(), size=64).run()
    assert frames


def test_with_no_display_the_command_says_so(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    with pytest.raises(SystemExit, match="no display"):
        main(["view", "giveway"])
