"""What every built-in scenario must do."""

import pytest
import torch
from cuda_build import ARCHS, build_of, compile_build
from twins import actions_for, assert_same, copied, reverse_threads, started

import swarp
from swarp.evaluation import idle_policy, random_policy, solve_rate
from swarp.experts.steering import capped
from swarp.scenarios import SCENARIOS
from swarp.testing import CHECKS, check_scenario, oracle_mismatch, soak
from swarp.testing.compare import named

# The least share of episodes that the expert solves, and the most that idling or random actions do.
RATES = {
    "navigation": (0.95, 0.01),
    "giveway": (0.95, 0.0),
    "caging": (0.9, 0.05),
    "shepherding": (0.8, 0.01),
    "pusht": (0.6, 0.01),
    "quadrotor": (0.95, 0.0),
    "transport": (0.9, 0.01),
    "formation": (0.95, 0.01),
    "flocking": (0.8, 0.05),
    "discovery": (0.8, 0.05),
    "sampling": (0.8, 0.05),
    "maze": (0.95, 0.01),
    "balance": (0.95, 0.01),
    "joint_passage": (0.95, 0.01),
    "tag": (0.95, 0.01),
    "speaker_listener": (0.95, 0.02),
}

# A second value of each option, where 0.8 times the default, or one less, will not do.
SECOND = {
    "action_noise": 0.1,
    "observation_noise": 0.1,
    "half_extent": 1.2,
    "shaping_share": 0.5,
    "gap_slack": 0.01,
    "disc_radius": 0.12,
    "flock_radius": 0.3,
    "n_cells": 12,
    "motor_lag": 0.05,
    "substeps": 3,
    "n_obstacles": 2,
    "dynamics": "bicycle",
    "lidar": swarp.Lidar(),
    "navigation.control": "force",
    "quadrotor.control": "rates",
    "map": "big",
    "tasks": "far",
    "dropout": 0.5,
    "message_range": 0.3,
    "scripted_pursuers": 1,
    "tag.n_obstacles": 1,
}

# Options that matter only beside another.
BESIDE = {
    "obstacle_radius": {"n_obstacles": 2},
    "easy_half_width": {"difficulty": 0.5},
    "tasks": {"map": "hardest"},
}

PAIRS = ("joint_passage", "speaker_listener")  # these take no other number of agents

every = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in RATES]
)


def test_the_table_lists_every_built_in():
    built_in = {name for name, cls in SCENARIOS.items() if cls.__module__.startswith("swarp.")}
    assert built_in == RATES.keys()


@every
def test_it_passes_every_check(name):
    tested_below = ["schedules", "gradients"] if name == "balance" else ["schedules"]
    check_scenario(name, device="cpu", skip=tested_below)


@pytest.mark.optimised
def test_the_optimiser_keeps_the_gradient_of_a_ball_on_a_beam():
    check_scenario("balance", device="cpu", skip=CHECKS.keys() - {"gradients"})


@every
def test_the_expert_solves_it_and_idling_or_chance_does_not(name):
    env, (least, most) = swarp.make(name, n_envs=512, device="cpu"), RATES[name]
    assert solve_rate(env, swarp.expert(env), seed=1) >= least
    assert solve_rate(env, idle_policy(env), seed=1) <= most
    assert solve_rate(env, random_policy(env), seed=1) <= most


@every
def test_rough_actions_leave_all_finite_and_in_the_arena(name):
    soak(swarp.make(name, n_envs=256, device="cpu", auto_reset=True), 400)


@every
def test_its_oracle_has_the_same_gradient_in_either_precision(name):
    def gradient(dtype):
        twin = swarp.make(name, n_envs=16, device="cpu", backend="torch", dtype=dtype)
        twin.reset()
        for field in env.state:
            setattr(twin.state, field, env.state[field])
        plan = actions.to(dtype).requires_grad_()
        obs, reward, *_ = twin.rollout(plan)
        return torch.autograd.grad(obs.sin().sum() + reward.sum(), plan)[0].transpose(0, 1)

    env = swarp.make(name, n_envs=16, device="cpu")
    obs, policy = env.reset(), swarp.expert(env)
    for _ in range(12):
        obs = env.step(0.9 * policy(obs))[0]
    actions = torch.stack([0.6 * policy(obs) + 0.3 * random_policy(env)(obs)] * 3)
    double, single = (gradient(dtype).flatten(1) for dtype in (torch.float64, torch.float32))
    errors = (single - double).norm(dim=1) / double.norm(dim=1)
    assert errors.isfinite().all()
    assert errors.quantile(0.85) < 1e-4  # the rest may be at a kink


def episodes(env, actions):
    """Every result and the final state, of steps, a rollout and a reset in staggered episodes."""
    env.state.steps = env.state.env_index % env.max_steps
    half = len(actions) // 2
    results = [named(env.step(each)) for each in actions[:half]]
    results += [named(env.rollout(actions[half:])), env.reset_at(env.state.env_index % 3 == 0)]
    return [*results, copied(env.state)]


def skilled_and_blind(name, **options):
    """Actions that bring agents into contact, and what the fused schedule makes of them."""
    env = started(name, **options)
    policy, obs, actions = swarp.expert(env), env.observe(), []
    blind = actions_for(env, 1)[0, ::2]
    for _ in range(40):
        actions.append(policy(obs))
        actions[-1][::2] = blind
        obs = env.step(actions[-1])[0]
    return torch.stack(actions), episodes(started(name, **options), torch.stack(actions))


BATCH = {"n_envs": 67, "max_steps": 25, "auto_reset": True}  # the last block is never full


@every
@pytest.mark.usefixtures("fibers")
def test_the_single_launch_gives_the_fused_bits_in_either_order_of_threads(name):
    actions, expected = skilled_and_blind(name, **BATCH)
    forwards, backwards = (started(name, schedule="block", **BATCH) for _ in range(2))
    assert_same(episodes(forwards, actions), expected)
    assert_same(episodes(reverse_threads(backwards), actions), expected)


@every
@pytest.mark.slow
def test_the_phased_graph_gives_the_fused_bits(name):
    actions, expected = skilled_and_blind(name, **BATCH)
    assert_same(episodes(started(name, use_graph=True, **BATCH), actions), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize("gradient_of", [None, "step"], ids=["forward", "backward"])
def test_it_compiles_for_gpus_without_spills(name, gradient_of, tmp_path):
    build = build_of(swarp.make(name, device="cpu", schedule="block"), gradient_of)
    for arch in ARCHS:
        used = compile_build(build, tmp_path, arch)
        assert used.spills == 0
        assert gradient_of or used.stack == 0


def play(env, actions):
    yield {"obs": env.reset(0)}
    for action in actions:
        yield named(env.step(action[:, : env.n_agents]))


@every
def test_each_option_changes_an_output(name):
    """Options that are compiled in go through the oracle, which needs no compile."""

    def make(**options):
        return swarp.make(name, n_envs=16, device="cpu", auto_reset=True, **options)

    env = make()
    policy, obs, actions = swarp.expert(env), env.reset(0), []
    for step in range(env.max_steps):  # half the envs blunder, to meet the penalties
        blunder = random_policy(env, step // 20)(obs) * (step % 40 < 20)
        actions.append(torch.cat([policy(obs)[:8], blunder[8:]]))
        obs = env.step(actions[-1])[0]

    def changes(option, default):
        if isinstance(default, bool):
            usual = not default
        else:
            usual = (
                default - 1
                if isinstance(default, int)
                else isinstance(default, float) and 0.8 * default
            )
        second = SECOND.get(f"{name}.{option}", SECOND.get(option, usual))
        base = BESIDE.get(option, {})
        if base or not isinstance(default, float):
            base = base | {"backend": "torch"}
        runs = play(make(**base), actions), play(make(**base | {option: second}), actions)
        steps = zip(*runs, strict=True)
        return any(
            not torch.equal(ours[key], theirs[key]) for ours, theirs in steps for key in ours
        )

    options = env.scenario.options()
    options.pop("search", None)  # it must change nothing
    options.pop("scen", None)  # it is read into `map`
    if name in PAIRS:
        del options["n_agents"]
    assert [option for option, default in options.items() if not changes(option, default)] == []


@pytest.mark.xdist_group("giveway")
def test_driving_straight_never_solves_giveway():
    env = swarp.make("giveway", n_envs=4096, device="cpu")

    def straight(obs):
        return capped((env.state.goal - env.state.pos) / env.scenario.dt, 1.0)

    assert solve_rate(env, straight) == 0
    env.configure(difficulty=0.0)
    assert solve_rate(env, straight) > 0.5


@pytest.mark.xdist_group("giveway")
def test_giveway_is_solid_and_its_corridors_are_free_to_drive():
    env = swarp.make("giveway", n_envs=256, device="cpu")
    obs = env.reset()
    assert not env.step(obs[..., 6:8])[4]["crowding"].any()
    for step in range(200):
        obs = env.step(obs[..., 6:8] + random_policy(env, step // 10)(obs))[0]
        assert obs[..., 8].min() > -1e-4
        assert (torch.cdist(env.state.pos, env.state.pos) + torch.eye(4)).min() > 0.1 - 1e-4


NAVIGATION = {
    "shared, force, obstacles": {
        "shared_reward": True,
        "control": "force",
        "n_obstacles": 2,
        "substeps": 2,
    },
    "differential, lidar": {"dynamics": "differential", "lidar": {"n_rays": 7}},
}


@pytest.mark.parametrize("options", NAVIGATION.values(), ids=NAVIGATION)
@pytest.mark.slow
def test_navigations_variants_agree_with_the_oracle_and_are_solved(options):
    env = swarp.make("navigation", n_envs=256, device="cpu", auto_reset=True, **options)
    assert max(oracle_mismatch(env, 30).values()) <= 0.02
    assert solve_rate(env, swarp.expert(env), seed=0) >= 0.95


def test_the_navigation_expert_drives_a_bicycle():
    env = swarp.make("navigation", n_envs=64, device="cpu", dynamics="bicycle", backend="torch")
    assert solve_rate(env, swarp.expert(env), seed=0) >= 0.9
