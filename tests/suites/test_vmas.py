"""The VMAS tasks against VMAS, which is run as a black box."""

import pytest
import torch
from originals import (
    assert_same_distribution,
    ported,
    stacked,
    vmas_agents,
    vmas_bodies,
    vmas_markers,
    vmas_state,
)
from scipy import stats
from torchrl.envs.libs.vmas import VmasEnv

import swarp
from swarp.evaluation import random_policy
from swarp.interop.torchrl import SwarpEnv
from swarp.registry import SUITES

vmas = pytest.importorskip("vmas", reason="needs tests/suites/requirements.txt")

pytestmark = pytest.mark.suite

QUICK = ("balance", "navigation", "simple_reference")
EVERY_TASK = [ported("vmas", task, quick=task in QUICK) for task in SUITES["vmas"]]
TOLERANCE = 1e-4

LINKED = ("joint_passage", "joint_passage_size", "ball_trajectory", "buzz_wire")
DIFFERENTIATED = ("balance", "joint_passage")
SEEN_TO_END = ("balance", "ball_passage", "buzz_wire", "dropout", "football", "navigation")
SEEN_TO_END += ("passage", "reverse_transport", "transport", "dispersion")
NEVER_TOUCH = ("dispersion", "dropout", "simple_adversary", "simple_crypto", "simple_reference")
NEVER_TOUCH += ("simple_speaker_listener",)
DRAWN_FOR_THE_BATCH = ("passage", "ball_passage", "give_way", "joint_passage", "simple_adversary")
DRAWN_FOR_THE_BATCH += ("simple_push", "simple_reference", "simple_speaker_listener")
DRAWN_FOR_THE_BATCH += ("ball_trajectory", "wind_flocking", "joint_passage_size")

VARIANTS = {
    "balance": {"n_agents": 3, "package_mass": 2.0, "random_package_pos_on_line": False},
    "ball_passage": {"random_start_angle": False},
    "buzz_wire": {"random_start_angle": False, "collision_reward": -3.0},
    "discovery": {"n_agents": 3, "n_targets": 4, "lidar_range": 0.5, "covering_range": 0.3}
    | {"agents_per_target": 1, "shared_reward": False},
    "dispersion": {"n_agents": 3, "n_food": 5, "share_reward": False, "food_radius": 0.05}
    | {"penalise_by_time": True},
    "dropout": {"n_agents": 2, "energy_coeff": 0.1, "start_same_point": True},
    "flocking": {"n_agents": 3, "n_obstacles": 2, "collision_reward": -1.0},
    "football": {"n_blue_agents": 2, "n_red_agents": 4, "ai_red_agents": False, "ball_mass": 0.5}
    | {"u_multiplier": 0.2, "ball_max_speed": 0.2, "scoring_reward": 5.0}
    | {"pos_shaping_factor_ball_goal": 3.0, "pos_shaping_factor_agent_ball": 1.0}
    | {"distance_to_ball_trigger": 0.2},
    "give_way": {"mirror_passage": True, "observe_rel_pos": True, "done_on_completion": True}
    | {"final_reward": 0.5},
    "joint_passage": {"joint_length": 0.4, "random_start_angle": False, "mass_ratio": 2.0}
    | {"random_goal_angle": False, "observe_joint_angle": True, "mass_position": -0.5},
    "joint_passage_size": {"observe_joint_angle": True},
    "multi_give_way": {"agent_collision_penalty": -1.0},
    "navigation": {"n_agents": 4, "observe_all_goals": True, "shared_rew": True}
    | {"lidar_range": 0.5, "agent_radius": 0.07},
    "passage": {"shared_reward": False},
    "reverse_transport": {"n_agents": 2, "package_width": 0.4, "package_length": 0.8}
    | {"package_mass": 10.0},
    "sampling": {"n_agents": 4, "shared_rew": True, "n_gaussians": 2, "lidar_range": 0.3}
    | {"cov": 0.1},
    "simple_adversary": {"n_agents": 5, "n_adversaries": 2},
    "simple_crypto": {"dim_c": 3},
    "simple_spread": {"n_agents": 4, "obs_agents": False},
    "simple_tag": {"num_good_agents": 2, "num_adversaries": 2, "num_landmarks": 1, "bound": 0.7}
    | {"shape_agent_rew": True, "shape_adversary_rew": True, "agents_share_rew": True}
    | {"adversaries_share_rew": False},
    "simple_world_comm": {"num_good_agents": 3, "num_adversaries": 2, "num_landmarks": 2}
    | {"num_food": 1},
    "transport": {"n_agents": 2, "package_width": 0.3, "package_length": 0.2, "package_mass": 5.0},
    "wheel": {"n_agents": 2, "line_length": 1.5, "line_mass": 10.0, "desired_velocity": 0.1},
    "wind_flocking": {"wind": 0.5, "dist_shaping_factor": 2.0, "vel_shaping_factor": 3.0}
    | {"wind_shaping_factor": 0.5, "observe_rel_pos": False, "observe_rel_vel": False}
    | {"observe_pos": True, "desired_vel": 0.2},
}
SECOND_VARIANTS = {
    "football": {"dense_reward": False, "observe_teammates": False, "observe_adversaries": False},
    "navigation": {"collisions": False},
}


def original(task, env, n_envs=None, **settings):
    keywords = env.scenario.keywords() | settings
    return vmas.make_env(task, n_envs or env.n_envs, seed=0, clamp_actions=True, **keywords)


def learners(env):
    """For each agent that acts: its index, and its group."""
    return [(i, group) for group in env.groups.acting.values() for i in group.agents]


def jumble(theirs, generator):
    """In some envs, move things next to others, so that contacts, costs and endings all occur."""
    world, movers = theirs.world, vmas_agents(theirs) + vmas_bodies(theirs)

    def draw(*shape):
        return torch.rand(theirs.num_envs, *shape, generator=generator)

    def one_of(things):
        picks = (draw(1, 1) * len(things)).long()
        return stacked(things, "pos").take_along_dim(picks, 1)[:, 0]

    if len(world.joints):  # linked things move as one
        shift = (one_of(world.entities) + 0.5 * draw(2) - 0.25 - one_of(movers)) * (draw(1) < 0.5)
        for each in movers:
            each.state.pos = each.state.pos + shift
    if links := vmas_markers(theirs, "joint agent_0 ball", "joint agent_1 ball"):
        folded, aside = draw(1) < 0.2, 0.04 * draw(2) - 0.02  # one arm next to the other
        for first, second in (world.agents, links):
            second.state.pos = (first.state.pos + aside).where(folded, second.state.pos)
            second.state.rot = first.state.rot.where(folded, second.state.rot)
    for each in [] if len(world.joints) else [each for each in movers if each.movable]:
        near = one_of(world.entities) + (draw(2) - 0.5) * (0.1 + 0.6 * draw(1))
        each.state.pos = near.where(draw(1) < 0.3, each.state.pos)
    for food in vmas_markers(theirs, "food_"):
        food.state.pos = one_of(movers).where(draw(1) < 0.5, food.state.pos)
    arriving, goals = draw(1) < 0.2, vmas_markers(theirs, "goal", "joint_goal")
    carried = vmas_bodies(theirs) or vmas_agents(theirs)
    for goal, mover in zip(goals, carried, strict=False):
        soon = mover.state.pos + 2 * world.dt * mover.state.vel + (draw(2) - 0.5) * 0.01
        goal.state.pos = soon.where(arriving, goal.state.pos)
        goal.state.rot = mover.state.rot.where(arriving, goal.state.rot)


def skip_no_pair(theirs):
    """VMAS skips a pair unless their bounding circles meet in some env. Here they always do."""
    for each in theirs.world.entities:
        each.shape.circumscribed_radius = lambda: 100.0


def results(env, state, actions):
    """A step's next state, and by name what is to be compared of it."""
    after, (obs, reward, terminated, _, info) = env.pure_step(state, actions)
    found = {"done": terminated} | {name: after[name] for name in ("pos", "vel")}
    for k, (i, group) in enumerate(learners(env)):
        found[f"obs {k}"], found[f"reward {k}"] = obs[:, i, : group.obs_dim], reward[:, i]
        found |= {f"{key} {k}": value[:, i] for key, value in info.items() if value.ndim > 1}
    return after, {name: value.reshape(env.n_envs, -1).double() for name, value in found.items()}


def their_results(theirs, actions):
    obs, rewards, done, infos = theirs.step(actions)
    found = {"done": done} | {name: stacked(vmas_agents(theirs), name) for name in ("pos", "vel")}
    for k, info in enumerate(infos):
        found |= {f"obs {k}": obs[k], f"reward {k}": rewards[k]}
        found |= {f"{key} {k}": value for key, value in info.items()}
    return {name: value.reshape(theirs.num_envs, -1).double() for name, value in found.items()}


def rounding_spread(env, state, actions, ours, generator):
    """How far each result moves when positions move by float32's rounding."""
    spread = {name: 0 * value for name, value in ours.items()}
    for _ in range(6):
        shaken = dict(state)
        for name in state.keys() & {"pos", "body_pos", "body_angle"}:
            noise = torch.randn(state[name].shape, generator=generator)
            shaken[name] = state[name] + 1.2e-7 * noise * state[name].abs().clamp_min(1)
        other = results(env, shaken, actions)[1]
        spread = {name: spread[name].maximum((other[name] - ours[name]).abs()) for name in ours}
    return spread


def follow_script(theirs, env, state, actions):
    """Football's reds are random, so ours are learners that take the actions that theirs took."""
    for i in env.groups["agent_red"].agents:
        red = theirs.world.agents[i]
        actions[:, i] = red.action.u / env.scenario.u_multiplier * torch.tensor([-1.0, 1.0])


def compare_steps(task, n_envs=128, steps=22, settings=None, **options):
    """Step both from the same states, and assert that they agree. Returns counts of env-steps.

    An env-step whose own result moves by over the tolerance under rounding is "unsettled", and
    is not judged: a hinge's force jumps where its two ends pass through each other.
    """
    env = swarp.make(f"vmas_{task}", n_envs=n_envs, **options | (settings or {}))
    theirs = original(task, env, continuous_actions=env.action_space.continuous)
    skip_no_pair(theirs)
    n_learners, scripted = len(learners(env)), task == "football" and env.scenario.ai_red_agents
    if scripted:
        env = swarp.make(f"vmas_{task}", n_envs=n_envs, **options | {"ai_red_agents": False})
    generator, policy, obs = torch.Generator().manual_seed(0), random_policy(env), env.reset()
    counts = dict.fromkeys(("steps", "unsettled", "contact", "done"), 0)
    for step in range(steps):
        if jumbled := step % 8 == 5:
            jumble(theirs, generator)
        if step % 5 == 0:
            actions = policy(obs)
        state = vmas_state(task, theirs, env)
        rows = [
            actions[:, i, None] if actions.ndim == 2 else actions[:, i, : group.act_dim]
            for i, group in learners(env)
        ]
        expected = their_results(theirs, [each.clone() for each in rows[:n_learners]])
        if scripted:
            follow_script(theirs, env, state, actions)
        after, ours = results(env, state, actions)
        spread = rounding_spread(env, state, actions, ours, generator)
        ghosts = results(env, state | {k: 0 * state[k] for k in state if "layer" in k}, actions)[1]
        env.runtime.store.adopt(after)
        if jumbled:  # VMAS measures progress from where things were before
            continue
        unsettled = torch.cat([spread[name] for name in expected], 1).amax(1) > TOLERANCE
        counts["steps"] += n_envs
        counts["unsettled"] += int(unsettled.sum())
        counts["contact"] += int((ghosts["vel"] != ours["vel"]).any(1).sum())
        counts["done"] += int(expected["done"].sum())
        for name, value in expected.items():
            judged = ~unsettled & comparable(task, env, name, expected, (state, after))
            excess = (ours[name] - value).abs() - spread[name]
            assert (excess[judged] <= TOLERANCE).all(), (
                f"{name} at step {step}: {excess[judged].max()}"
            )
    return counts


def near_origin(state):
    """Whether the line of the link, which is body 0, passes close to the origin."""
    (x, y), angle = state["body_pos"][:, 0].T, state["body_angle"][:, 0]
    return ((x * angle.sin() - y * angle.cos()).abs() < 0.06) & (x.hypot(y) < 0.3)


def comparable(task, env, name, expected, states):
    """The envs in which a result should agree. The manual lists each exception."""
    everywhere = torch.ones(env.n_envs, dtype=torch.bool)
    if task == "discovery" and name.startswith("obs"):  # a covered target moves at random
        return expected["targets_covered 0"][:, 0] == 0
    if task.startswith("joint_passage") and name == "done":  # it has a test of its own
        return ~everywhere
    if task == "joint_passage":
        return ~(near_origin(states[0]) | near_origin(states[1]))
    if task == "football" and not env.scenario.dense_reward and "dist" in name:
        return ~everywhere
    return everywhere


def check_steps(task, **options):
    counts = compare_steps(task, **options)
    assert counts["unsettled"] < counts["steps"] * (0.3 if task in LINKED else 0.15)
    return counts


@pytest.mark.parametrize("task", EVERY_TASK)
def test_steps_agree_in_contact_and_at_endings(task):
    counts = check_steps(task)
    assert (counts["contact"] > 0) == (task not in NEVER_TOUCH)
    assert (counts["done"] > 0) == (task in SEEN_TO_END)


@pytest.mark.slow
@pytest.mark.many_builds
@pytest.mark.parametrize("name", [f"vmas_{task}" for task in VARIANTS])
def test_steps_agree_under_other_keywords(name):
    task = name.removeprefix("vmas_")
    for options in (VARIANTS[task], SECOND_VARIANTS.get(task)):
        if options:
            check_steps(task, **options)
            check_starts(task, **options)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["give_way", "simple_reference", "simple_world_comm"])
def test_discrete_actions_are_numbered_alike(task):
    check_steps(task, steps=6, settings={"action_mode": "discrete"})


@pytest.mark.parametrize("task", [ported("vmas", task, quick=False) for task in DIFFERENTIATED])
def test_the_gradient_of_a_step_agrees_with_autograd_through_vmas(task):
    env = swarp.make(f"vmas_{task}", n_envs=64)
    theirs, policy, obs = original(task, env, grad_enabled=True), random_policy(env), env.reset()
    skip_no_pair(theirs)
    for _ in range(3):
        actions = policy(obs)
        theirs.step(list(actions.unbind(1)))
    state = vmas_state(task, theirs, env)
    weights = torch.randn(obs[0].shape, generator=torch.Generator().manual_seed(0))
    actions = policy(obs).requires_grad_()
    seen = env.pure_step(state, actions)[1][0], torch.stack(theirs.step([*actions.unbind(1)])[0], 1)
    ours, expected = (torch.autograd.grad((each * weights).sum(), actions)[0] for each in seen)
    errors = (ours - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)
    assert errors.median() < 1e-3


def check_starts(task, **options):
    env = swarp.make(f"vmas_{task}", n_envs=2048, **options)
    obs = env.reset()
    alone = task in DRAWN_FOR_THE_BATCH
    theirs, samples = original(task, env, n_envs=1 if alone else 1024), []
    for _ in range(300 if alone else 1):
        seen = torch.cat(theirs.reset(), 1)
        movers = vmas_agents(theirs) + vmas_bodies(theirs)
        samples.append(torch.cat([seen, stacked(movers, "pos").flatten(1)], 1))
    parts = [obs[:, i, : group.obs_dim] for i, group in learners(env)]
    parts += [env.state[name].flatten(1) for name in ("pos", "body_pos") if name in dir(env.state)]
    assert_same_distribution(torch.cat(parts, 1), torch.cat(samples))


@pytest.mark.parametrize("task", EVERY_TASK)
def test_starts_have_the_same_distribution(task):
    check_starts(task)


@pytest.mark.parametrize("task", EVERY_TASK)
def test_torchrl_gets_the_groups_and_keys_of_its_own_wrapper(task):
    ours = SwarpEnv(f"vmas_{task}", n_envs=2)
    theirs = VmasEnv(task, num_envs=2, **ours.env.scenario.keywords())
    assert ours.group_map == theirs.group_map
    mine, expected = (dict(each.rollout(1).items(True, True)) for each in (ours, theirs))
    assert {key: mine[key].shape for key in expected} == {k: v.shape for k, v in expected.items()}
    for key in theirs.action_keys:
        mine, expected = (each.full_action_spec[key].space for each in (ours, theirs))
        assert torch.equal(mine.low, expected.low)
        assert torch.equal(mine.high, expected.high)


@pytest.mark.slow
@pytest.mark.parametrize("task", [ported("vmas", task, quick=False) for task in LINKED[:2]])
def test_a_link_ends_its_episode_as_in_a_batch_of_one(task):
    env = swarp.make(f"vmas_{task}", n_envs=1)
    theirs, endings = original(task, env), []
    env.reset()
    for shift, turn in ((0.005, 0.005), (0.02, 0.0), (0.0, 0.02), (0.0, torch.pi), (0.0, 1.0)):
        theirs.reset()
        [goal], link = vmas_markers(theirs, "joint_goal"), vmas_bodies(theirs)[0]
        goal.state.pos, goal.state.rot = link.state.pos + shift, link.state.rot + turn
        ours = results(env, vmas_state(task, theirs, env), torch.zeros(1, 2, 2))[1]
        endings.append(bool(theirs.step([torch.zeros(1, 2)] * 2)[2]))
        assert bool(ours["done"]) == endings[-1]
    assert endings == [True, False, False, True, False]


@pytest.mark.slow
@pytest.mark.xdist_group("vmas_football")
def test_footballs_script_agrees_in_distribution():
    """VMAS's reds take the targets of other envs of a batch, so it is run with one env.

    From each of its states, ours play once in each of many envs. The ranks of its actions among
    ours must be uniform, and it must change a target as often as ours expect to.
    """
    env = swarp.make("vmas_football", n_envs=256)
    theirs, generator = original("football", env, n_envs=1), torch.Generator().manual_seed(0)
    reds, rest, ranks, changes, chances = theirs.world.agents[3:6], torch.zeros(256, 7, 2), [], 0, 0
    env.reset()

    def posts():
        objectives = theirs.scenario.red_controller.objectives
        return torch.stack([objectives[red]["target_pos_rel"][0] for red in reds])

    for step in range(400):
        if step % 20 == 0:
            theirs.reset()
            theirs.world.agents[6].state.pos += torch.rand(2, generator=generator) - 0.5
        state, before = vmas_state("football", theirs, env), posts()
        state["post"][:, 3:6], state["steps"][:] = before, step
        after, _ = env.pure_step(state, rest)
        theirs.step([rest[:1, 0]] * 3)
        for ours, expected in ((after["post"], posts()), (after["force"], stacked(reds, "force"))):
            lead = expected - ours[:, 3:6]
            below, tied = (lead > 1e-4).float().mean(0), (lead.abs() <= 1e-4).float().mean(0)
            ranks.append(below + tied * torch.rand(3, 2, generator=generator))
        changes += ((posts() - before).norm(dim=-1) > 1e-4).sum()
        chances += ((after["post"][:, 3:6] - before).norm(dim=-1) > 1e-4).float().mean(0).sum()
    ranks = torch.stack(ranks)
    assert ((ranks == 0) | (ranks == 1)).float().mean() < 0.01
    assert stats.kstest(ranks[1::2, :, 0].flatten(), "uniform").pvalue > 0.001
    assert abs(changes - chances) < 3.3 * chances.sqrt()


def test_an_unsupported_keyword_is_refused_by_name():
    with pytest.raises(ValueError, match="supports only enable_shooting=False, got True"):
        swarp.make("vmas_football", enable_shooting=True)
    with pytest.raises(TypeError, match="has no option 'world_spawning_x'"):
        swarp.make("vmas_navigation", world_spawning_x=2)
