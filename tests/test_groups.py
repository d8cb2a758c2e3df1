"""Groups, messages, scripted agents and the alive mask."""

import pytest
import torch
from party import AWAY, LEAVER, SCRIPTED, Party, group, party, quiet
from twins import assert_same, play

import swarp
from swarp import Channel, Group, Holonomic, Scenario, Stationary, WorldConfig
from swarp.testing import gradient_errors

pytestmark = group

HEARD = (slice(None), slice(3, 5), slice(2, 6))


def test_the_roster_says_whose_each_row_and_slot_is():
    env = party()
    hosts, guests = env.groups.values()
    assert list(env.groups) == ["hosts", "guests"]
    assert (hosts.agents, hosts.scripted, guests.agents) == (range(2), range(2, 3), range(3, 5))
    assert (hosts.obs_dim, guests.obs_dim, env.obs_dim) == (3, 7, 7)
    assert (hosts.act_dim, guests.act_dim, env.act_dim) == (4, 2, 4)
    obs, reward, *_ = env.step(quiet(env))
    assert not obs[:, :3, 3:].any()
    assert reward.tolist() == [[1, 1, 1, 2, 2]] * 3
    assert_same(env.groups.split(obs), {"hosts": obs[:, :2, :3], "guests": obs[:, 3:]})
    joined = env.groups.join({"guests": torch.ones(3, 2, 2), "hosts": torch.full((3, 2, 4), 2.0)})
    assert joined[0].tolist() == [[2] * 4] * 2 + [[0] * 4] + [[1, 1, 0, 0]] * 2
    with pytest.raises(ValueError, match=r"actions of guests must be .*\[3, 2, 2\]"):
        env.groups.join({"hosts": torch.ones(3, 2, 4), "guests": torch.ones(3, 2, 4)})
    with pytest.raises(KeyError, match="Did you mean 'hosts'"):
        env.groups["host"]


def test_a_stack_of_frames_is_split_frame_by_frame():
    env, twin = party(frame_stack=2), party()
    ours, frames = play(env, 2)[-1]["obs"], [step["obs"] for step in play(twin, 2)]
    assert_same(env.groups.split(ours)["hosts"], torch.cat([f[:, :2, :3] for f in frames], -1))


def test_a_scripted_agent_follows_its_hook_and_ignores_its_row():
    env = party()
    actions = quiet(env)
    actions[:, SCRIPTED], actions[:, 3:, 2:] = torch.nan, torch.nan
    env.step(actions)
    torch.testing.assert_close(env.state.vel[0, SCRIPTED], torch.tensor([0.2, 0.0]))
    assert env.state.message[0, SCRIPTED].tolist() == [0, 0.5]
    assert not env.state.message[:, 3:].any()


def test_a_message_is_clamped_heard_after_its_step_and_forgotten_at_a_reset():
    env = party()
    actions = quiet(env)
    actions[:, :2, 2:] = torch.tensor([[0.25, -3.0], [0.5, 0.75]])
    assert not env.observe()[HEARD].any()
    assert env.step(actions)[0][HEARD].tolist() == [[[0.25, -1, 0.5, 0.75]] * 2] * 3
    assert not env.reset()[HEARD].any()


def test_a_message_that_is_not_finite_is_a_fault_and_is_not_sent():
    env = party()
    actions = quiet(env)
    actions[1, 0, 3] = torch.inf
    with pytest.raises(swarp.SimulationError, match=r"non-finite action.* env 1$") as caught:
        env.step(actions)
    assert not caught.value.result[0][HEARD].any()


def test_range_and_dropout_cut_each_link_by_itself():
    env = party(n_envs=4000, earshot=1.0)
    actions = quiet(env)
    actions[:, :2, 2:] = 1.0
    assert env.step(actions)[0][HEARD][0].tolist() == [[0, 0, 1, 1], [0] * 4]
    env.configure(earshot=10.0, dropout=0.25)
    first, second = ((env.reset(), env.step(actions)[0])[1][HEARD][..., ::2] for _ in range(2))
    links = torch.cat([first, second], 1).flatten(1)
    assert (links.mean(0) - 0.75).abs().max() < 0.03
    assert (links.T.corrcoef() - torch.eye(8)).abs().max() < 0.06
    assert_same(env.observe()[HEARD][..., ::2], second)


@pytest.mark.parametrize(
    ("mode", "choices", "counts"),
    [
        ("continuous", [[0, 1, -0.5, -0.2], [0, 0, 0.3, 0.1]] + [[0] * 4] * 3, None),
        ("discrete", [11, 8, 0, 4, 4], [18, 18, 1, 9, 9]),
    ],
)
def test_a_discrete_message_is_one_symbol(mode, choices, counts):
    env = party(discrete=True, action_mode=mode)
    obs = env.step(torch.tensor([choices] * 3, dtype=torch.long if counts else None))[0]
    assert obs[HEARD][0].tolist() == [[0, 1, 1, 0]] * 2
    assert env.state.vel[0, [0, 1, 3]].round().tolist() == [[0, 1], [0, 0], [0, 0]]
    assert counts is None or env.action_counts.tolist() == counts


def test_an_agent_leaves_and_joins_again():
    env = party()
    actions = quiet(env)
    actions[:, LEAVER, 0] = 1.0
    steps = [env.step(actions) for _ in range(5)]
    assert [bool(step[4]["alive"][0, LEAVER]) for step in steps] == [1, 0, 0, 1, 1]
    assert [bool(step[0][0, LEAVER].any()) for step in steps] == [1, 0, 0, 1, 1]
    assert [step[1][0, LEAVER] for step in steps] == [2, 2, 0, 0, 2]
    assert env.state.pos[0, LEAVER, 0] == pytest.approx(3 * env.world.dt)


@pytest.mark.parametrize("absent", [False, True])
def test_an_absent_agent_is_not_touched_seen_or_listed(absent):
    env = party()
    env.state.steps, env.state.alive[:, LEAVER] = AWAY[0] * absent, not absent
    env.state.pos[:, 3:] = torch.tensor([[-0.7, -0.8], [-0.59, -0.8]])
    actions = quiet(env)
    actions[:, 3, 0], actions[:, LEAVER] = 1.0, torch.nan if absent else 0.0
    env.state.pos[:, 0, 0] = -0.35
    obs = env.step(actions)[0][0]
    assert (env.state.pos[0, 3, 0] == pytest.approx(-0.65)) == absent
    assert (obs[3, -1] > 0.2) == absent
    assert obs[0, 2] == (3 if absent else LEAVER)
    assert (env.neighbours(1)[0][0, 0, 0] == LEAVER) != absent
    assert (LEAVER in env.radius_graph(5.0)) != absent


def test_the_gpus_schedule_gives_the_same_bits():
    options = {"n_envs": 11, "dropout": 0.5, "earshot": 1.3, "max_steps": 6, "auto_reset": True}
    assert_same(play(party(**options), 14), play(party(**options, use_graph=True), 14))


def test_gradients_pass_through_messages():
    env = party(n_envs=8, dtype=torch.float64, earshot=1.3, dropout=0.3)
    generator = torch.Generator().manual_seed(0)
    plan = torch.rand(5, 8, 5, 4, generator=generator, dtype=torch.float64) - 0.5
    errors = gradient_errors(env, plan, ["pos"])
    assert len(errors) >= 6
    assert errors.max() < 1e-5
    env.configure(earshot=10.0, dropout=0.0)
    env.step(actions := plan[0].requires_grad_())[0][HEARD].sum().backward()
    assert actions.grad[0].tolist() == [[0, 0, 2, 2]] * 2 + [[0] * 4] * 3


class TorchParty(Party):
    def torch_reward(self, s):
        return {"hosts": s.reward[:, :3], "guests": s.reward[:, 3:]}

    def torch_observe(self, s):
        said = s.heard()[:, 3:, :2].flatten(2)
        guests = torch.cat([s.pos[:, 3:], said, s.obs[:, 3:, -1:]], -1)
        return {"hosts": s.obs[:, :3, :3], "guests": guests}


def test_torch_hooks_serve_groups_and_hear_what_kernels_do():
    options = {"n_envs": 7, "device": "cpu", "dropout": 0.5, "earshot": 1.3}
    env = swarp.make(TorchParty, **options)
    env.reset()
    assert dict(env.groups) == dict(party().groups)
    assert_same(play(env, 5), play(party(**options), 5))


def test_a_world_without_them_has_none_of_their_fields():
    env = swarp.make("navigation", device="cpu")
    assert not {"alive", "message", "joint_rest"} & set(env.state)
    assert list(env.groups) == ["agents"]
    assert env.groups.whole


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"groups": [Group(name="a", size=1)]}, "the groups have 1 agents, not 2"),
        ({"groups": [Group(name="a", size=1)] * 2}, "names of their own"),
        ({"groups": [Group(name="a", size=2, scripted=2)]}, "every agent is scripted"),
        ({"agents": [Stationary()] * 2}, "neither move nor speak"),
        (
            {"groups": [Group(name="a", size=2, speaks=False)], "channel": Channel(size=1)},
            "no group that speaks",
        ),
    ],
)
def test_a_world_that_makes_no_sense_is_refused(world, message):
    with pytest.raises(ValueError, match=message):
        WorldConfig(**{"agents": [Holonomic()] * 2} | world)


def test_a_missing_or_misspelt_hook_is_named():
    class Unscripted(Scenario):
        def world(self):
            return WorldConfig(
                agents=[Holonomic()] * 4, groups=[Group(name="a", size=4, scripted=1)]
            )

    class Misspelt(Party):
        def script_guest(self, e: int, i: int):
            return 0.0

    for scenario, message in ((Unscripted, "script"), (Misspelt, "name it script_guests")):
        with pytest.raises(TypeError, match=message):
            swarp.make(scenario, device="cpu")
