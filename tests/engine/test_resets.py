"""A reset that threads share, or that uses an index, gives what taking turns does."""

from collections import defaultdict
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from twins import assert_same, reverse_threads, started

import swarp
from swarp import Holonomic, PerAgent, PerEnv, Scenario, SimulationError, WorldConfig, real, vec2
from swarp._core.streams import unit_square
from swarp._engine import reset_phases, resets
from swarp._engine.stages import stages_of
from swarp.device import apart, sample, uniform, uniform2
from swarp.registry import BUILT_IN

pytestmark = pytest.mark.xdist_group("resets")

N = 24


class Awkward(Scenario):
    """Uses `apart` in every way that a draft or an index could get wrong."""

    n_agents: int = N
    search: str = "grid"
    room: float = 0.1

    post: PerAgent[vec2]
    goal: PerAgent[vec2]
    tries: PerAgent[real]

    def world(self):
        return WorldConfig(agents=[Holonomic()] * self.n_agents, search=self.search)

    def reset_env(self, e: int):
        for i in range(self.n_agents):
            self.post[e, i] = sample(self, e, i, 1, vec2(1.0), self.post_fits)
        for i in range(self.n_agents):  # these move points that are already indexed
            self.post[e, i] = self.post[e, i] * -1.1
            self.goal[e, i] = uniform2(self, e, i, 2) - vec2(0.5)

    def post_fits(self, e: int, i: int, p: vec2) -> bool:
        return apart(self.post, e, i, p, self.room)

    def reset(self, e: int, i: int):
        self.tries[e, i] += 1.0
        self.radius[e, i] = 0.5 * self.radius[e, i] + uniform(self, e, i, 3, 0.0, 0.03)
        self.pos[e, i] = sample(self, e, i, 0, vec2(0.9), self.fits)
        if self.pos[e, i][0] > 0.0:
            self.goal[e, i] = sample(self, e, i, 4, vec2(0.9), self.goal_fits)

    def fits(self, e: int, i: int, p: vec2) -> bool:
        clear = apart(self.post, e, self.n_agents, p, self.room, skip=i, square=True)
        return clear and apart(self.pos, e, i, p, self.room, self.radius)

    def goal_fits(self, e: int, i: int, p: vec2) -> bool:
        return apart(self.goal, e, self.n_agents, p, self.room)  # its own and later ones too


def in_python(env, e):
    """Where `Awkward` puts the agents of env `e`, from radii of 0.05, with no kernel's help."""
    room, state = env.scenario.room, env.state

    def draws(i, draw):
        row = {name: state[name][e : e + 1] for name in ("steps", "episode_key", "pos")}
        return unit_square(type("Row", (), row), i, draw + 65536 * torch.arange(1000))[0]

    def first(i, draw, half, fits):
        return next(p for p in (2 * draws(i, draw) - 1) * half if fits(p))

    def far(points, p, least):
        return bool(((points - p).norm(dim=1) >= least).all())

    post, pos, radius = torch.zeros(N, 2), torch.zeros(N, 2), torch.zeros(N)
    for i in range(N):
        post[i] = first(i, 1, 1.0, lambda p, i=i: far(post[:i], p, room))
    post *= -1.1
    goal = torch.stack([draws(i, 2)[0] - 0.5 for i in range(N)])
    for i in range(N):

        def fits(p, i=i):
            clear = (post - p).abs().amax(1)[torch.arange(N) != i] >= room
            return clear.all() and far(pos[:i], p, room + radius[:i])

        radius[i] = 0.025 + 0.03 * draws(i, 3)[0, 0]
        pos[i] = first(i, 0, 0.9, fits)
        if pos[i, 0] > 0:
            goal[i] = first(i, 4, 0.9, lambda p: far(goal, p, room))
    return {"pos": pos, "goal": goal, "radius": radius, "tries": torch.ones(N)}


def test_taking_turns_is_what_python_does():
    env = started(Awkward, n_envs=3, search="all_pairs")
    for e in range(3):
        for name, expected in in_python(env, e).items():
            torch.testing.assert_close(env.state[name][e], expected)


@pytest.mark.parametrize(
    ("schedule", "search"),
    [("fused", "grid"), ("block", "all_pairs"), ("block", "grid"), ("phased", "grid")],
)
@pytest.mark.usefixtures("fibers")
def test_drafts_and_indexes_change_no_bit(monkeypatch, schedule, search):
    monkeypatch.setattr(resets, "INDEX_FROM", N)
    plain = started(Awkward, n_envs=7, search="all_pairs")
    twins = [started(Awkward, n_envs=7, schedule=schedule, search=search) for _ in range(2)]
    if schedule != "fused":
        reverse_threads(twins[1])
    fields = twins[0]._backend.program.context.fields
    assert any(name.startswith("_index") for name in fields) == (search == "grid")
    assert ("_draft_pos" in fields) == (schedule != "fused")

    @settings(max_examples=15, deadline=None, derandomize=True, database=None)
    @given(st.integers(0, 2**31), st.floats(0.0, 0.15), st.lists(st.booleans(), min_size=7))
    def check(seed, room, flags):
        for env in (plain, *twins):
            env.configure(room=room)
            env.reset_at(torch.tensor(flags[:7]), seed)
        for twin in twins:
            assert_same(dict(twin.state), dict(plain.state))

    check()


@pytest.mark.parametrize("schedule", ["block", "phased"])
@pytest.mark.usefixtures("fibers")
def test_a_shared_reset_fails_in_just_the_envs_where_taking_turns_does(monkeypatch, schedule):
    monkeypatch.setattr(resets, "INDEX_FROM", N)
    failed = []
    for how in ({"search": "all_pairs"}, {"schedule": schedule}):
        env = started(Awkward, n_envs=12, **how)
        env.configure(room=0.215)
        with pytest.raises(SimulationError, match="no free spot") as caught:
            env.reset()
        failed.append((caught.value.envs, dict(env.state)))
    assert 0 < len(failed[0][0]) < 12
    assert_same(*failed)


class File(Scenario):
    """Each agent starts behind the one before it."""

    def reset(self, e: int, i: int):
        self.pos[e, i] = self.pos[e, max(i - 1, 0)] + uniform2(self, e, i, 0) * 0.2


class Tally(Scenario):
    """Agents write a field that they share."""

    total: PerEnv[real]

    def reset(self, e: int, i: int):
        super().reset(e, i)
        self.total[e] += self.pos[e, i][0]


class Clinging(Scenario):
    """Its loop would never end against drafts that have no place yet."""

    def reset(self, e: int, i: int):
        draw, p = 1, uniform2(self, e, i, 0)
        while i > 0 and apart(self.pos, e, i, p, 0.3):
            p = uniform2(self, e, i, draw)
            draw += 1
        self.pos[e, i] = p


def takes_turns(env):
    stages = stages_of(env._backend.program._planner.reset.plan)
    return not any(stage.function is reset_phases.draft_agent for stage in stages)


@pytest.mark.parametrize("scenario", [File, Tally, Clinging])
def test_agents_that_depend_on_each_other_take_turns(scenario):
    block = started(scenario, schedule="block")
    assert takes_turns(block)
    assert_same(dict(block.state), dict(started(scenario).state))


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_agents_reset_at_once(name, monkeypatch):
    monkeypatch.setattr("swarp._engine.in_place.runner_for", lambda *_, **__: mock.Mock())
    env = swarp.make(name, device="cpu", schedule="block")
    assert takes_turns(env) == (name == "sampling")  # its agents empty cells of a shared map


@pytest.mark.slow
@pytest.mark.parametrize("name", ["navigation", "quadrotor", "maze"])
def test_a_large_team_starts_alike_with_an_index_and_without(name, monkeypatch):
    options = {"n_agents": 700, "n_envs": 2} | (
        {"columns": 50, "rows": 50} if name == "maze" else {}
    )
    indexed = [started(name, schedule=schedule, **options) for schedule in ("fused", "block")]
    monkeypatch.setattr(resets, "INDEX_FROM", 10**9)
    monkeypatch.setattr("swarp._engine.program._programs", defaultdict(list))
    for env in indexed:
        assert_same(dict(env.state), dict(started(name, **options).state))
