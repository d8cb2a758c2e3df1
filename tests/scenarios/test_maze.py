"""The maze scenario, and the wall grid under it."""

import math
import pickle

import numpy as np
import pytest
import torch
from scipy import ndimage
from twins import assert_same, play, started

import swarp
from swarp.evaluation import random_policy, solve_rate
from swarp.planning import as_map, shortest_path
from swarp.reference import wall_grid
from swarp.testing import gradient_errors, oracle_mismatch
from swarp.testing.compare import held
from swarp.train import Config

pytestmark = pytest.mark.xdist_group("maze")

# Cells are 0.4 wide, so this spans ±1.2 by ±0.8.
ROOM = """
    S....G
    .##...
    .##.#.
    G....S
"""


def room(**options):
    """One compile serves all of these."""
    lidar = swarp.Lidar(n_rays=8, range=1.5)
    return started("maze", **{"map": ROOM, "lidar": lidar, "dtype": torch.float64} | options)


def drive(env, velocity, steps):
    for _ in range(steps):
        result = env.step(torch.tensor(velocity).expand(env.n_envs, env.n_agents, 2))
    return result


def test_listed_agents_start_on_their_cells_and_see_the_walls_around():
    env = room()
    assert env.n_agents == 2
    torch.testing.assert_close(env.state.pos[0].float(), torch.tensor([[-1, 0.6], [1, -0.6]]))
    torch.testing.assert_close(env.state.goal[0].float(), torch.tensor([[1, 0.6], [-1, -0.6]]))
    seen = env.observe()[0, 0, 22:47].view(5, 5).tolist()
    assert seen == [[1] * 5, [1] * 5, [1, 1, 0, 0, 0], [1, 1, 0, 1, 1], [1, 1, 0, 1, 1]]


def test_lidar_ends_on_the_grids_faces():
    env = room(n_envs=2)
    env.state.pos[:, 0] = torch.tensor([[0.1, -0.15], [-0.5, 0.1]])
    rays = env.observe()[:, 0, -8:]
    root = math.sqrt(2)
    expected = [0.3, 0.95 * root, 0.95, 0.1 * root, 0.1, 0.1 * root, 0.65, 0.65 * root]
    torch.testing.assert_close(rays[0], rays.new_tensor(expected), atol=1e-6, rtol=0)
    assert not rays[1].any()


def test_the_metrics_count_an_episode_so_far():
    env = room(n_envs=1, end_on_success=False, goal_radius=0.12)
    *_, info = drive(env, [[1.0, 0], [0, 0]], 39)
    assert (info["at_goal"], info["makespan"], info["sum_of_costs"]) == (0.5, 39, 38 + 39)
    *_, terminated, _, info = drive(env, [[0.0, 0], [-1, 0]], 40)
    assert (info["at_goal"], info["makespan"], info["sum_of_costs"]) == (1, 77, 38 + 77)
    assert info["success"]
    assert not terminated
    assert info["path_length"][0].tolist() == pytest.approx([1.95, 2.0], abs=1e-6)
    drive(env, [[0.0, -1], [0, 0]], 3)
    assert drive(env, [[0.0, 1], [0, 0]], 3)[4]["makespan"] == 83  # it left, and came back


def test_collisions_with_walls_and_with_agents_are_counted_apart():
    env = room(n_envs=3)
    places = [[[0.05, 0], [1, -0.6]], [[0.2, 0.2], [0.2, 0.3]], [[0.2, 0.2], [1.15, 0]]]
    env.state.pos = torch.tensor(places)
    info = drive(env, [0.0, 0], 1)[4]
    assert info["wall_collisions"].tolist() == [[1, 0], [0, 0], [0, 1]]
    assert info["agent_collisions"].tolist() == [[0, 0], [1, 1], [0, 0]]


def test_an_agent_slides_along_a_wall_without_catching_on_its_joins():
    env = room(n_envs=50)
    env.state.pos[:, 0] = torch.stack([torch.linspace(-0.8, -0.75, 50), torch.full([50], 0.45)], 1)
    for _ in range(20):
        velocity = drive(env, [[0.6, -0.6], [0, 0]], 1)[0][:, 0, 2:4]
        torch.testing.assert_close(velocity.float(), torch.tensor([0.6, 0]).expand(50, 2))


def test_nothing_enters_a_wall_however_wide_or_hard_pressed():
    env = started("maze", n_envs=256, agent_radius=0.15, max_speed=4.0, density=0.4, max_steps=999)
    policy, obs, touched = held(random_policy(env)), env.observe(), 0
    for step in range(100):
        crowd = 100 * (env.state.pos[:, :1] - env.state.pos)
        obs, *_, info = env.step(policy(obs) + crowd * (step > 50))
        touched += int(info["wall_collisions"].sum())
        assert (
            wall_grid.nearest_grid_wall(env.state, env.world, env.state.pos)[1].min() > 0.15 - 1e-4
        )
    assert touched > 10_000


def test_a_shared_map_agrees_with_the_oracle_and_its_gradients_with_differences():
    env = room(n_envs=32, auto_reset=True, agent_radius=0.18)
    assert not any(oracle_mismatch(env, 40).values())
    policy, obs = held(random_policy(env), 3), env.observe()
    env.state.pos = env.state.pos * 0.999 + 1e-4
    errors = gradient_errors(env, 0.9 * torch.stack([policy(obs) for _ in range(6)]), ["pos"])
    assert len(errors) >= 8
    assert errors.max() < 1e-5


@pytest.mark.parametrize("density", [0.0, 0.2, 1.0])
def test_each_episode_has_a_new_map_in_one_piece(density):
    env = started("maze", n_envs=200, density=density)
    first = env.state.wall_cells.clone()
    env.reset()
    walls = torch.cat([first, env.state.wall_cells])
    assert all(ndimage.label(~each)[1] == 1 for each in walls.numpy())
    assert (~walls).sum((1, 2)).min() >= 8
    assert min(0.8 * density, 0.3) <= walls.float().mean() <= density
    assert len(walls.unique(dim=0)) == (400 if density == 0.2 else 1)


def cells(env, name):
    return [
        [tuple(c) for c in team] for team in wall_grid.cells_of(env.world, env.state[name]).tolist()
    ]


@pytest.mark.slow
def test_far_tasks_are_far_differ_and_are_solved():
    env = started("maze", map="hardest", tasks="far", n_agents=2, n_envs=64)
    starts, goals = cells(env, "pos"), cells(env, "goal")
    assert all(len(set(team)) == 2 for team in starts + goals)
    assert len({team[0] for team in starts}) > 5
    for start, goal in zip(starts, goals, strict=True):
        assert shortest_path(as_map("hardest"), start[1], goal[1]).cost > 15
    assert not any(oracle_mismatch(env, 3).values())
    assert solve_rate(env, swarp.expert(env)) >= 0.95


def test_random_tasks_cover_the_largest_region_and_no_other():
    env = started("maze", map="..#.\n..#.\n####", n_agents=2, n_envs=64, backend="torch")
    for name in ("pos", "goal"):
        assert {team[1] for team in cells(env, name)} == {(0, 0), (1, 0), (0, 1), (1, 1)}


def test_a_map_is_read_once_and_travels_with_the_env(tmp_path):
    (tmp_path / "m.map").write_text(
        "type octile\nheight 4\nwidth 6\nmap\n" + "\n".join(ROOM.split())
    )
    (tmp_path / "m.scen").write_text("version 1\n0 m.map 6 4 0 0 5 0 5\n0 m.map 6 4 5 3 0 3 5\n")
    files = {"map": str(tmp_path / "m.map"), "scen": str(tmp_path / "m.scen")}
    env, saved = room(**files), Config(scenario="maze", env=files).resolved().to_json()
    for path in tmp_path.iterdir():
        path.unlink()
    env.configure(margin=0.02)
    assert_same(play(pickle.loads(pickle.dumps(env)), 3), play(room(margin=0.02), 3))
    (tmp_path / "config.json").write_text(saved)
    assert swarp.make_scenario("maze", **Config.load(tmp_path).env).map == env.scenario.map
    with pytest.raises(ValueError, match="the snapshot has map="):
        room(map=ROOM.replace("#.\n", "..\n")).restore(env.snapshot())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scen": "x.scen"}, "scen needs the map"),
        ({"tasks": "far"}, "needs a map"),
        ({"map": "u", "tasks": "listed"}, "there are 0"),
        ({"map": ROOM, "n_agents": 3}, "there are 2"),
        ({"map": "u", "n_agents": 7}, "do not fit the map's 7 free cells"),
        ({"map": {"walls": ["..."], "starts": [(0, 0)] * 2, "goals": [(1, 0), (2, 0)]}}, "task 2"),
        ({"agent_radius": 0.2}, "must fit cell"),
        ({"max_speed": 8.0}, "span cell"),
        ({"rows": 4096}, "at most 2048"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        swarp.make("maze", **options)


def test_a_grid_refuses_agents_that_outreach_a_cell():
    grid, agent = swarp.WallGrid(blocked=np.eye(3, dtype=bool)), swarp.Holonomic()
    with pytest.raises(ValueError, match="more substeps"):
        swarp.WorldConfig(agents=[agent.replace(max_speed=8.0)], wall_grid=grid)


class Vandal(swarp.Scenario):
    prices: swarp.Table[int]
    given: bool = True

    def table_values(self):
        return {"prices": [1, 2]} if self.given else {}

    def reset(self, e: int, i: int):
        self.prices[0] = 3


def test_a_table_must_be_filled_and_cannot_be_written():
    with pytest.raises(TypeError, match=r"must give \['prices'\]"):
        swarp.make(Vandal, given=False)
    with pytest.raises(swarp.ScenarioError, match="all envs share 'prices'"):
        swarp.make(Vandal)
