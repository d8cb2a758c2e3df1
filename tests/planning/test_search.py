"""Search with the simulator, and the examples that learn in a maze."""

import math
import runpy
from pathlib import Path

import pytest
import torch
from twins import assert_same, copied, started

from swarp.planning import Nodes, Plan, Planner, held_actions, search, shortest_path, straight_line
from swarp.planning import successors as successors_module
from swarp.reference import wall_grid

pytestmark = pytest.mark.xdist_group("search")

EXAMPLES = Path(__file__).parents[2] / "examples"


def maze(**options):
    return started("maze", **{"map": "u", "n_agents": 1, "tasks": "random"} | options)


def zero(nodes):
    return torch.zeros(len(nodes))


def by_cells(env):
    """A planner whose primitives each cross one cell, from a cell's centre to another's."""
    for name in ("pos", "goal"):
        cells = wall_grid.cells_of(env.world, env.state[name])
        setattr(env.state, name, wall_grid.centres(env.world, cells, env.state.pos))
    moves = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]]).view(4, 1, 1, 2).repeat(1, 8, 1, 1)
    return Planner(env, moves)


def test_each_search_finds_the_shortest_plan_and_changes_no_env():
    env = maze(n_envs=20, goal_radius=0.04)
    planner, line = by_cells(env), straight_line(env)
    before = copied(env.state)
    ends = (
        wall_grid.cells_of(env.world, env.state[name][:, 0]).tolist() for name in ("pos", "goal")
    )
    shortest = [8 * shortest_path(env.scenario.map, *task).cost for task in zip(*ends, strict=True)]
    found = {
        "blind": planner.astar(zero, batch=1),
        "informed": planner.astar(batch=1),
        "batched": planner.astar(batch=8),
        "lazy": planner.qstar(lambda nodes: line(nodes)[:, None].expand(-1, 4)),
        "beam": planner.beam(width=50),
    }
    for plans in found.values():
        assert [plan.cost for plan in plans] == shortest
    blind, informed = (sum(plan.generated for plan in found[k]) for k in ("blind", "informed"))
    assert informed < blind
    assert_same(dict(env.state), before)


def test_q_search_generates_only_the_successors_whose_turn_comes():
    env = maze(n_envs=6, goal_radius=0.04)
    env.state.pos, env.state.goal = torch.tensor([-0.4, -0.4]), torch.tensor([0.4, -0.4])
    planner, calls = by_cells(env), []

    def rightwards(nodes):
        calls.append(len(nodes))
        return torch.tensor([0.0, 99, 99, math.inf]).expand(len(nodes), -1)

    plans = planner.qstar(rightwards, batch=1)
    assert [(plan.cost, plan.generated) for plan in plans] == [(16, 2)] * 6
    assert calls == [6, 6]


def test_a_plan_succeeds_on_its_last_step_in_the_env_itself():
    env = maze(n_envs=7, auto_reset=True, end_on_success=False)
    plans = Planner(env).astar(weight=2.0)
    padded = torch.nn.utils.rnn.pad_sequence([plan.actions for plan in plans])
    success = torch.stack([env.step(actions)[4]["success"] for actions in padded])
    assert success.any(0).all()
    assert (success.int().argmax(0) + 1).tolist() == [plan.cost for plan in plans]


def test_a_team_is_planned_for_one_agent_at_a_time():
    env = started("navigation", n_envs=3)
    assert held_actions(env).shape == (32, 4, 4, 2)

    def total(nodes):
        return ((nodes.state["goal"] - nodes.state["pos"]).norm(dim=-1) - 0.05).relu().sum(1) / 0.05

    env.state.goal = 0.8 * env.state.pos
    assert all(plan.solved for plan in Planner(env, held_actions(env, 1)).astar(total, 3.0))


def test_a_search_gives_up_at_its_budget_the_time_limit_or_a_sealed_goal():
    env = maze(n_envs=2)
    env.state.pos, env.state.goal = (
        torch.tensor([-0.4, 0.4]),
        torch.tensor([[[0.4, 0.4]], [[0, 0.3]]]),
    )
    planner = Planner(env)
    assert [(p.solved, p.cost, p.generated) for p in planner.astar(max_nodes=21)] == [
        (False, math.inf, 21)
    ] * 2
    reachable, sealed = planner.astar()
    assert reachable.solved
    assert not sealed.solved
    assert sealed.generated < 5000
    env.max_steps = 20
    assert not planner.astar()[0].solved


@pytest.mark.parametrize(
    ("name", "field"), [("formation", "held"), ("tag", "alive"), ("joint_passage", "joint_engaged")]
)
def test_the_default_key_tells_progress_that_moves_nothing(name, field):
    env = started(name, backend="torch")
    key, before = Planner(env).key, Nodes.of(env)
    env.state[field][2] = not env.state[field][2].any()
    assert (key(Nodes.of(env)) != key(before)).any(1).tolist() == [0, 0, 1, 0, 0]


def test_successors_come_in_order_at_any_batch_size(monkeypatch):
    env = maze(n_envs=11)
    planner, nodes = Planner(env), Nodes.of(env)
    whole = planner.successors(nodes)
    monkeypatch.setattr(successors_module, "MAX_BATCH", 7)
    assert_same(planner.successors(nodes).nodes.state, whole.nodes.state)
    for actions in planner.primitives[5]:
        obs = env.step(actions.expand(11, -1, -1))[0]
    assert_same(whole.nodes.obs[5::8], obs)
    assert whole.nodes.problem[5::8].tolist() == list(range(11))


def test_a_plan_that_does_not_replay_is_refused(monkeypatch):
    planner = Planner(maze())
    plans = planner.astar()
    assert planner.replay([Plan(plan.actions[:-1], 0) for plan in plans]) == [math.inf] * 5
    actions = search._Search._actions
    monkeypatch.setattr(search._Search, "_actions", lambda *args: -actions(*args))
    with pytest.raises(RuntimeError, match="do not replay"):
        planner.astar()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.astar(lambda nodes: torch.zeros(len(nodes), 1)), r"must return \[5\]"),
        (lambda p: p.qstar(zero), r"must return \[5, 8\]"),
        (lambda p: p.astar(lambda nodes: zero(nodes) / 0), "NaN"),
        (lambda p: p.astar(batch=0), "batch must be at least 1"),
        (lambda p: p.beam(width=0), "width must be at least 1"),
        (lambda p: p.astar(weight=-1), "weight must be at least 0"),
        (lambda p: Planner(p.env, torch.zeros(3, 1, 2)), "primitives must have shape"),
        (lambda p: held_actions(p.env, bins=100), "the most is 4096"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(Planner(maze()))


def example(name, **options):
    with torch.random.fork_rng():
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](device="cpu", **options)


@pytest.mark.slow
def test_value_iteration_learns_a_heuristic_that_saves_nodes():
    results = example("learned_heuristic", layout="big", sweeps=200, problems=30)
    assert [solved for solved, _ in results.values()] == [30] * 4
    line, learned, lazy, _ = (nodes for _, nodes in results.values())
    assert 2 * lazy < learned < line / 2


@pytest.mark.slow
def test_contrastive_rl_learns_the_u_maze():
    assert example("contrastive_rl", target=0.4) >= 0.3
