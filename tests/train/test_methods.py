"""The choices of a recipe: networks, critics, sharing, actions, self-play and budgets."""

import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from twins import assert_same

import swarp
from swarp.evaluation import following, play
from swarp.scenarios.navigation import Navigation
from swarp.train import RECIPES, Config, held_out, load_policy, match, networks, storage, train
from swarp.train.recipes import ON_CUDA

pytestmark = pytest.mark.xdist_group("navigation")

ORACLE = {"backend": "torch"}


class Leaky(nn.Module):
    """A user's own recurrent network, with a weight that is frozen and one that is not used."""

    memory_size = 3

    def __init__(self, inputs, outputs, width):
        super().__init__()
        self.inner, self.outer = nn.Linear(inputs, 3), nn.Linear(3, outputs)
        self.frozen = nn.Parameter(torch.ones(3, 3), requires_grad=False)
        self.unused = nn.Parameter(torch.ones(4, 4))

    def forward(self, obs, memory):
        memory = 0.5 * memory @ self.frozen / 3 + self.inner(obs).tanh()
        return self.outer(memory), memory


@pytest.mark.parametrize(
    ("scenario", "recipe", "env"),
    [
        ("Duel", {"network": "gru", "share": "rivals", "self_play": 0.5, "pool_every": 3}, {}),
        ("navigation", {"network": Leaky, "share": "none", "critic": "state"}, ORACLE),
        ("navigation", {"network": "attention", "precision": "bfloat16"}, ORACLE),
        ("speaker_listener", {"critic": "agent"}, ORACLE | {"action_mode": "discrete"}),
    ],
)
def test_every_method_resumes_to_the_same_bits_and_plays(tiny, tmp_path, scenario, recipe, env):
    recipe = recipe | {"anneal_steps": 500}
    whole = train(tiny(scenario, 4, recipe, env), tmp_path / "whole")
    for iterations in (2, 4):
        train(tiny(scenario, iterations, recipe, env), tmp_path / "cut", resume=True)
    pair = [storage.load(tmp_path / name / "checkpoint.pt")["trainer"] for name in ("whole", "cut")]
    assert_same(*([each["learners"], each["carried"]] for each in pair))
    assert all(learner["optimizer"]["count"] > 0 for learner in pair[0]["learners"])
    validation = held_out(whole.folder, 8, env_offset=2**40, device="cpu")
    returns = play(validation, load_policy(whole.folder), 0).returns
    assert float(returns.mean()) == pytest.approx(whole.mean_return, abs=1e-6)


def test_a_recurrent_policy_remembers_each_env_until_its_episode_ends(tiny, tmp_path):
    train(tiny("navigation", 1, {"network": Leaky}), tmp_path)
    policy, env = load_policy(tmp_path), held_out(tmp_path, 2, device="cpu")
    assert isinstance(policy, nn.Module)
    assert_same(policy.actors["agents"].network.frozen, torch.ones(3, 3))
    act, obs = following(env, policy), env.reset()
    first = act(obs)
    env.state.steps[0] = 1
    second = act(obs)
    assert_same(second[1], first[1])
    assert_same(second[0], policy.step(obs, policy.step(obs)[1])[0][0])
    assert not torch.equal(second[0], first[0])
    with pytest.raises(ValueError, match=r"call its reset\(\) first"):
        policy(obs[:1])


@pytest.mark.parametrize("neighbours", [None, 2])
def test_attention_takes_any_team_in_any_order_and_sees_only_its_neighbours(started, neighbours):
    policy = started("navigation", recipe={"network": "attention", "neighbours": neighbours}).policy
    obs = 0.1 * torch.randn(1, 7, 18, generator=torch.Generator().manual_seed(0))
    obs[0, :, 0] = 0.5 * torch.tensor([0, 5, -1, 4, 1, 3, 2])
    torch.testing.assert_close(policy(obs.flip(1)).flip(1), policy(obs))
    assert policy(obs[:, :1]).shape == (1, 1, 2)
    [grad] = torch.autograd.grad(policy(obs.requires_grad_())[0, 0, 0], obs)
    assert grad[0].any(-1).nonzero()[:, 0].tolist() == ([0, 2, 4] if neighbours else [*range(7)])
    with pytest.raises(ValueError, match=r"ends in \[agents, 18\]"):
        policy(obs[0, 0])


@pytest.mark.parametrize(
    ("recipe", "affected"),
    [
        ({"critic": "agent"}, [True, False, False, False]),
        ({"critic": "team"}, [True] * 4),
        ({"critic": "team", "share": "none"}, [True] * 4),
    ],
)
def test_a_critic_sees_one_agent_or_its_own_team(started, recipe, affected):
    critic = started("navigation", recipe=recipe).learners["agents"].critic.network
    obs = torch.randn(2, 4, 18, generator=torch.Generator().manual_seed(0), requires_grad=True)
    [grad] = torch.autograd.grad(critic(obs)[0, 0, 0], obs)
    assert grad.any(-1).tolist() == [affected, [False] * 4]


def test_rivals_share_one_actor_whose_critic_sees_the_other_side(started):
    trainer = started("Duel", recipe={"share": "rivals", "precision": "float32"})
    trainer.iterate()
    assert trainer.policy.actors["red"] is trainer.policy.actors["blue"]
    [learner] = trainer.learners.values()
    red, blue = learner.part.obs.seen.mean(2).chunk(2, 1)
    torch.testing.assert_close(learner.critic.inputs[1], torch.cat([blue, red], 1).flatten(0, 1))
    assert_same(learner.part.rewards[:, :8], -learner.part.rewards[:, 8:])


def test_a_past_policy_plays_some_envs_and_is_not_learned_from(started):
    recipe = {"self_play": 0.5, "pool_every": 2, "pool_size": 2, "start_scale": 0.02}
    trainer, history = started("Duel", recipe=recipe), []
    part = trainer.rollout.parts["blue"]
    for _ in range(5):
        history.append(part.actor.weights())
        trainer.iterate()
    assert_same(part.pool.members, [history[2], history[4]])
    counted = trainer.learners["blue"]._table[..., 0].view_as(part.rewards)
    assert counted.mean((0, 2)).tolist() == [1, 1, 0, 0, 1, 1, 1, 1]
    with torch.no_grad():
        part.pool.opponent.network.last.bias[0] = -100.0
    trainer.rollout.collect(torch.Generator().manual_seed(0))
    backwards = part.obs.final[..., 2].mean((0, 2)) < -0.7
    assert backwards.nonzero()[:, 0].tolist() == [2, 3]


def test_a_match_counts_each_sides_wins_draws_and_losses(tiny, tmp_path):
    for name, push in (("fast", 1.0), ("slow", 0.1)):
        train(tiny("Duel", 1, {"share": "rivals"}), tmp_path / name)
        stored = storage.load(path := tmp_path / name / "policy.pt")
        stored["actors"]["red"]["network.last.weight"].zero_()
        stored["actors"]["red"]["network.last.bias"][:] = torch.tensor([push, 0.0])
        storage.save(path, stored)
    fast, slow = tmp_path / "fast", tmp_path / "slow"
    assert match(fast, slow, 4) == {"red": (4, 0, 0), "blue": (4, 0, 0)}
    assert match(slow, fast, 4)["blue"] == (0, 0, 4)
    assert match(slow, slow, 4)["red"] == (0, 4, 0)
    train(tiny(iterations=1), tmp_path / "alone")
    with pytest.raises(ValueError, match="the same scenario"):
        match(fast, tmp_path / "alone")


def test_without_a_target_the_budget_is_spent_and_the_rate_falls_over_it(tiny):
    assert tiny("Duel").resolved().recipe["target"] is None
    fixed = Config(scenario="giveway", recipe={"target": None}, device="cpu")
    assert fixed.resolved().max_minutes is None
    assert fixed.resolved().max_env_steps == fixed.hyperparameters().anneal_steps
    assert fixed.replace(max_env_steps=77).resolved().recipe["anneal_steps"] == 77
    assert fixed.replace(max_minutes=1.0).resolved().max_env_steps is None
    with pytest.raises(ValueError, match="Duel has no success"):
        tiny("Duel", recipe={"target": 0.5}).resolved()


def test_a_class_is_registered_and_inherits_its_parents_recipe():
    class Mine(Navigation):
        pass

    config = Config(scenario=Mine, recipe={"gamma": 0.5}, device="cpu").resolved()
    assert config.scenario == "Mine"
    assert isinstance(config.task(), Mine)
    assert config.recipe.items() >= (RECIPES["navigation"] | {"gamma": 0.5}).items()
    assert Config(scenario=Navigation).scenario == "navigation"
    with pytest.raises(TypeError, match="Scenario subclass"):
        Config(scenario=dict)


def test_a_gpu_gets_a_larger_batch_unless_the_run_names_one(monkeypatch):
    monkeypatch.setattr(swarp.settings.Settings, "torch_device", torch.device("cuda"))
    assert Config(scenario="navigation").resolved().recipe.items() >= ON_CUDA.items()
    assert Config(scenario="navigation", recipe={"n_envs": 7}).hyperparameters().n_envs == 7


def test_a_network_that_is_unknown_or_misshapen_is_refused(tiny, tmp_path):
    def wide(inputs, outputs, width):
        return nn.Linear(inputs, width)

    with pytest.raises(ValueError, match=r"wide must map \[2, 4, 30\] to \[2, 4, 2\], got"):
        train(tiny(recipe={"network": wide}), tmp_path)
    train(tiny(iterations=1, recipe={"network": Leaky}), tmp_path)
    del networks.NETWORKS["Leaky"]
    with pytest.raises(ValueError, match=r"policy\.pt: unknown network 'Leaky': register yours"):
        load_policy(tmp_path)


@pytest.mark.slow
def test_one_task_needs_memory_and_another_separate_weights(tmp_path, capsys):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/ablations.py"))["main"]
    main(tmp_path, seeds=(0,))
    mlp, gru, shared, separate = (
        float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()
    )
    assert (gru, shared, separate) == (1, 0, 1)
    assert mlp < 0.6
