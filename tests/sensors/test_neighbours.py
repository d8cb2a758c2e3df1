"""Neighbour searches against brute force, and the grid against all pairs."""

import math

import pytest
import torch
from sandbox import close, crowd, random_actions, run, sandbox

from swarp import Holonomic, WorldConfig
from swarp._physics.candidates import CAPACITY
from swarp.testing import oracle_mismatch

pytestmark = pytest.mark.xdist_group("crowd")

N = 40
searches = pytest.mark.parametrize("search", ["all_pairs", "grid"])


def awkward(env):
    """Give each of eight envs positions that a search could get wrong."""
    generator = torch.Generator().manual_seed(0)
    pos = torch.rand(8, env.n_agents, 2, generator=generator, dtype=env.dtype) * 2 - 1
    pos[0] = -0.6 * pos[0].abs()  # negative
    pos[1] = (pos[1] * 10).round() * 0.06  # on cells' edges, with ties
    pos[2] = 0.25 + pos[2] * 0.01  # in one cell
    pos[3] = -0.2  # at one point
    pos[4] *= 3  # outside the arena
    pos[5] = pos[5].sign() * 0.55 + pos[5] * 0.01  # in the corners
    pos[6] = pos[7] = pos[6] * 0.55  # two envs alike
    env.state.pos = pos
    return env


def brute_force(env, radius):
    """Each agent's others, nearest first with -1 beyond `radius`, and which are within it."""
    squared = (env.state.pos[:, None] - env.state.pos[:, :, None]).square().sum(-1)
    squared.diagonal(dim1=1, dim2=2).fill_(math.inf)
    values, order = squared.sort(stable=True)
    return torch.where(values < radius * radius, order, -1), squared < radius * radius


def check_graphs(env, radius):
    nearest, within = brute_force(env, radius)
    e, target, source = within.nonzero().T
    assert env.radius_graph(radius).equal(torch.stack([source, target]) + e * env.n_agents)
    for k in (1, 5, env.n_agents):
        index, count = env.neighbours(k, radius)
        assert index.equal(nearest[..., :k])
        assert count.equal(within.sum(-1))


@searches
def test_the_steps_neighbours_are_the_brute_force_ones(search):
    env = awkward(crowd(search=search))
    assert env.observe()[..., -3:].long().equal(brute_force(env, 0.5)[0][..., :3])


@searches
@pytest.mark.parametrize("radius", [1e-6, 0.06, 0.12, 0.7, math.inf])
def test_graphs_are_the_brute_force_ones(search, radius):
    check_graphs(awkward(crowd(search=search)), radius)


def test_a_graph_follows_the_state_and_may_be_empty():
    env = crowd()
    assert env.radius_graph(0.1).shape == (2, 0)
    assert (env.neighbours(2, 0.1)[0] == -1).all()
    env.step(random_actions(env, 1)[0])
    check_graphs(env, 0.2)


@pytest.mark.parametrize(("k", "radius"), [(0, 1.0), (1, 0.0), (1, -1.0), (1, math.nan)])
def test_bad_arguments_are_named(k, radius):
    with pytest.raises(ValueError, match="radius" if k else "k"):
        crowd().neighbours(k, radius)


@pytest.mark.parametrize(
    ("arrange", "dtype", "steps"),
    [(awkward, torch.float32, 8), (lambda env: env, torch.float64, 60)],
    ids=["awkward", "spread"],
)
def test_the_grid_gives_the_same_bits_as_all_pairs(arrange, dtype, steps):
    envs = [arrange(crowd(search=search, dtype=dtype)) for search in ("grid", "all_pairs")]
    for env in envs:
        env.state.radius[:, 7], env.state.max_speed[:, 9] = 0.2, 8.0
    for actions in random_actions(envs[0], steps):
        first, second = (env.step(actions)[0] for env in envs)
        assert first.equal(second)


@searches
def test_no_contact_is_dropped_beyond_the_capacity(search):
    """A ring of small discs closes on a large one."""
    assert N - 1 > CAPACITY
    env = crowd(search=search, n_envs=1)
    env.state.obstacle_layer = 0
    angles = torch.arange(N, dtype=torch.float64) * 2 * math.pi / (N - 1)
    outward = torch.stack([angles.cos(), angles.sin()], 1)
    outward[0] = 0
    env.state.radius = torch.where(torch.arange(N) == 0, 0.3, 0.02)
    env.state.pos = 0.35 * outward
    for drift in (0.0, 1.0):
        actions = -outward
        actions[0, 0] = drift
        for _ in range(20):
            s = run(env, 1, actions)
            gaps = (s.pos[0, 1:] - s.pos[0, 0]).norm(dim=-1) - s.radius[0, 0] - s.radius[0, 1]
            assert gaps.min() > -1e-6
        if not drift:
            close(gaps, 0.0, 1e-6)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_dense_crowd_does_not_overlap():
    env = crowd()
    for _ in range(60):
        s = run(env, 1, -5 * env.state.pos)
        distance = (s.pos[:, None] - s.pos[:, :, None]).norm(dim=-1) + torch.eye(N)
        assert distance.min() > 0.1 - 1e-5
    assert (distance < 0.101).sum() > 8 * N


def test_oracle_agrees_in_a_crowd():
    assert not any(oracle_mismatch(crowd(), steps=10).values())


def test_a_large_team_gets_a_grid_and_any_range():
    config = WorldConfig(
        agents=[Holonomic(radius=0.01)] * 300, half_extent=(2.0, 0.6), n_neighbours=4
    )
    env = awkward(sandbox(config, n_envs=8, schedule="phased"))
    assert "sorted_agent" in env._backend.program.context.fields
    assert env.observe()[..., -4:].long().equal(brute_force(env, math.inf)[0][..., :4])
    check_graphs(env, 0.15)
