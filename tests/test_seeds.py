"""An env that is given no seed draws a fresh one at its first reset, and tells which."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch

import swarp

pytestmark = pytest.mark.usefixtures("fresh_seeds")


def make(**settings):
    return swarp.make("navigation", n_envs=3, device="cpu", **settings)


def share_no_episode(*observations):
    rows = torch.cat(observations).flatten(1)
    return len(rows.unique(dim=0)) == len(rows)


def test_unseeded_envs_differ_whatever_the_global_generators_hold():
    def first_obs():
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        return make().reset()

    assert share_no_episode(first_obs(), first_obs())


def test_the_drawn_seed_is_told_and_plays_the_same_episodes():
    env = make()
    assert env.seed is None
    first, seed, second = env.reset(), env.seed, env.reset()
    assert env.seed == seed
    twin = make(seed=seed)
    assert twin.seed == seed
    assert torch.equal(twin.reset(), first)
    assert torch.equal(twin.reset(), second)
    assert torch.equal(env.reset(seed=env.seed), first)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_differ_only_if_no_seed_was_given_or_drawn(clone):
    env = make()
    assert env.schema
    assert env.seed is None
    assert share_no_episode(clone(env).reset(), clone(env).reset(), env.reset())
    for seeded in (env, make(seed=0)):
        assert torch.equal(clone(seeded).reset(), seeded.reset())


def test_a_list_of_seeds_leaves_the_other_envs_a_fresh_one():
    ours, theirs = make(), make()
    a, b = ours.reset(seed=[3, None, 7]), theirs.reset(seed=[3, None, 7])
    assert torch.equal(a[::2], b[::2])
    assert share_no_episode(a[1:2], b[1:2])
    assert ours.seed[::2] == [3, 7]
    assert ours.seed[1] != theirs.seed[1]
    ours.reset(seed=[5, 5, 5])
    assert ours.seed == [5, 5, 5]


def test_a_snapshot_brings_its_seed_and_a_copied_episode_does_not():
    source = make(seed=11)
    source.reset()
    whole, *copies = make(), make(), make()
    whole.restore(source.snapshot())
    assert whole.seed == 11
    assert torch.equal(whole.reset(), source.reset())
    for env in copies:
        env.restore(source.snapshot(), source=0)
    assert all(env.seed >= 0 for env in copies)
    assert share_no_episode(*(env.reset() for env in copies))
