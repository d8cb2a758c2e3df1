"""What every built-in scenario must do.

Outside the slow tests, a task has two builds: its step and its gradient, both as users get them.
"""

from pathlib import Path

import pytest
import torch
from cuda_build import build_of, compile_build
from twins import actions_for, assert_same, copied, reverse_threads, started

import swarp
from swarp.evaluation import idle_policy, random_policy, solve_rate
from swarp.registry import BUILT_IN, SUITES
from swarp.scenarios._steering import capped
from swarp.testing import CHECKS, check_scenario, oracle_mismatch, soak
from swarp.testing.compare import jittered, named

# The least share of episodes that the expert solves, and the most that idling or random actions do.
USUAL_RATES = (0.95, 0.01)
RATES = {
    "giveway": (0.95, 0.0),
    "caging": (0.9, 0.05),
    "shepherding": (0.8, 0.01),
    "pusht": (0.6, 0.01),
    "quadrotor": (0.95, 0.0),
    "transport": (0.9, 0.01),
    "flocking": (0.8, 0.05),
    "discovery": (0.8, 0.05),
    "sampling": (0.8, 0.05),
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
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in BUILT_IN]
)


def test_every_folder_is_a_registered_task():
    folders = Path(swarp.scenarios.__file__).parent.glob("*/__init__.py")
    assert {path.parent.name for path in folders} == BUILT_IN.keys() | SUITES.keys()


MORE_BUILDS = {"python", "schedules", "gradients", "oracle"}


@every
def test_it_passes_the_checks_of_its_step(name):
    check_scenario(name, device="cpu", skip=MORE_BUILDS)


@every
@pytest.mark.slow
@pytest.mark.many_builds
def test_it_passes_the_checks_in_python_in_float64_and_with_a_large_team(name):
    check_scenario(name, device="cpu", skip=CHECKS.keys() - {"python", "gradients", "oracle"})


@pytest.mark.slow
def test_the_optimiser_keeps_the_gradient_of_a_ball_on_a_beam():
    check_scenario("balance", device="cpu", optimise=True, skip=CHECKS.keys() - {"gradients"})


@every
def test_its_shipped_step_is_the_oracles(name):
    """Random actions reach the contacts, and the expert reaches the ending."""
    env = swarp.make(name, n_envs=32, device="cpu", auto_reset=True, max_steps=12, optimise=True)
    assert not any(oracle_mismatch(env, 27).values())
    env.max_steps = env.scenario.horizon
    if env.world.uses_solver:  # a reset would hide the state that tells the ending's ties
        env = swarp.make(name, n_envs=32, device="cpu", optimise=True)
    if name == "balance":  # three supports in line leave their loads, and so friction, undetermined
        env.state.layer[:, 1] = 0
    assert not any(oracle_mismatch(env, min(env.max_steps, 120), swarp.expert(env), 16).values())


@every
def test_the_expert_solves_it_and_idling_or_chance_does_not(name):
    env, (least, most) = swarp.make(name, n_envs=512, device="cpu"), RATES.get(name, USUAL_RATES)
    assert solve_rate(env, swarp.expert(env), seed=1) >= least
    assert solve_rate(env, idle_policy(env), seed=1) <= most
    assert solve_rate(env, random_policy(env), seed=1) <= most


@every
def test_rough_actions_leave_all_finite_and_in_the_arena(name):
    soak(swarp.make(name, n_envs=256, device="cpu", auto_reset=True), 400)


@every
def test_its_shipped_gradient_and_the_float32_oracles_are_the_float64_oracles(name):
    def gradient(twin, state, actions):
        """Of three steps, for each env, with respect to the actions and the first positions."""
        state = {k: v.to(twin.dtype) if v.is_floating_point() else v for k, v in state.items()}
        leaves = [x.detach().to(twin.dtype).requires_grad_() for x in (actions, state["pos"])]
        state, loss = state | {"pos": leaves[1]}, 0.0
        for each in leaves[0].unbind(1):
            state, (obs, reward, *_) = twin.pure_step(state, each)
            loss = loss + obs.sin().sum() + reward.sum()
        return torch.cat([g.flatten(1) for g in torch.autograd.grad(loss, leaves)], 1).double()

    env = swarp.make(name, n_envs=16, device="cpu", optimise=True)
    single, double = (
        swarp.make(name, n_envs=16, device="cpu", backend="torch", dtype=dtype)
        for dtype in (torch.float32, torch.float64)
    )
    obs, policy, shake = env.reset(), swarp.expert(env), random_policy(env)
    for _ in range(12):  # unshaken, an expert stops exactly on its goal, where distance has a kink
        obs = env.step(0.9 * policy(obs) + 0.05 * shake(obs))[0]
    env.state.radius *= 0.99  # things that exactly touch are at a kink
    state = copied(env.state)
    actions = torch.stack([0.6 * policy(obs) + 0.3 * shake(obs)] * 3, 1)
    exact = gradient(double, state, actions)

    def error(found):
        return (found - exact).norm(dim=1) / exact.norm(dim=1)

    # Near a kink, the exact gradient itself changes when the state moves by float32's rounding.
    generator, sensitivity = torch.Generator().manual_seed(0), torch.zeros(16)
    for _ in range(4):
        nearby = {field: jittered(value, generator) for field, value in state.items()}
        sensitivity = sensitivity.maximum(error(gradient(double, nearby, actions)))
    assert (sensitivity < 1e-3).sum() >= 12
    for twin in (env, single):
        assert (error(gradient(twin, state, actions)) < 1e-4 + 4 * sensitivity).all()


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


MANY_BUILDS = (pytest.mark.slow, pytest.mark.many_builds)
BATCH = {"n_envs": 67, "max_steps": 25, "auto_reset": True}  # the last block is never full


@every
@pytest.mark.slow
@pytest.mark.usefixtures("fibers")
def test_the_single_launch_gives_the_fused_bits_in_either_order_of_threads(name):
    actions, expected = skilled_and_blind(name, **BATCH)
    forwards, backwards = (started(name, schedule="block", **BATCH) for _ in range(2))
    assert_same(episodes(forwards, actions), expected)
    assert_same(episodes(reverse_threads(backwards), actions), expected)


@every
@pytest.mark.slow
@pytest.mark.many_builds
def test_the_phased_graph_gives_the_fused_bits(name):
    actions, expected = skilled_and_blind(name, **BATCH)
    assert_same(episodes(started(name, use_graph=True, **BATCH), actions), expected)


OWN_PHYSICS = ("quadrotor", "maze", "joint_passage", "shepherding", "speaker_listener")
"""With the tasks of `--tasks`, their steps have every feature of the built-in worlds."""


def gpu_build(name, plan):
    always = name in OWN_PHYSICS and plan is None
    return pytest.param(name, plan, marks=pytest.mark.slow if always else MANY_BUILDS)


@pytest.mark.parametrize(
    ("name", "gradient_of"), [gpu_build(name, plan) for name in BUILT_IN for plan in (None, "step")]
)
def test_it_compiles_for_gpus_without_spills(name, gradient_of, tmp_path, request):
    build = build_of(swarp.make(name, device="cpu", schedule="block"), gradient_of)
    used = compile_build(build, tmp_path, request.config.getoption("--arch"))
    assert used.spills == 0
    assert gradient_of or used.stack == 0


def play(env, actions):
    yield {"obs": env.reset(0)}
    for action in actions:
        yield named(env.step(action[:, : env.n_agents]))


@every
@pytest.mark.parametrize("kind", ["live", pytest.param("compiled in", marks=MANY_BUILDS)])
def test_each_option_changes_an_output(name, kind):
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
    live = {k: v for k, v in options.items() if isinstance(v, float) and k not in BESIDE}
    tried = live if kind == "live" else {k: v for k, v in options.items() if k not in live}
    assert [option for option, default in tried.items() if not changes(option, default)] == []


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
    assert not any(oracle_mismatch(env, 30).values())
    assert solve_rate(env, swarp.expert(env), seed=0) >= 0.95


def test_the_navigation_expert_drives_a_bicycle():
    env = swarp.make("navigation", n_envs=64, device="cpu", dynamics="bicycle")
    assert solve_rate(env, swarp.expert(env), seed=0) >= 0.9
