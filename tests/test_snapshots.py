import copy
import pickle
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kitted import CRATE, ROD, SPARE, Kitted
from twins import NOISE, RUNNERS, assert_same, play, started

import swarp
from swarp import Holonomic, Quadrotor
from swarp.reference import Oracle

pytestmark = pytest.mark.xdist_group("navigation")

EPISODES = {"max_steps": 4, "auto_reset": True}


@pytest.mark.parametrize("runner", [*RUNNERS.values(), NOISE], ids=[*RUNNERS, "noisy"])
def test_restore_replays_the_future_any_number_of_times(runner):
    env = started(**EPISODES, **runner)
    obs = play(env, 6)[-1]["obs"]
    snapshot, future = env.snapshot(), play(env, 9)
    for _ in range(2):
        env.reset(seed=5)
        env.configure(max_speed=0.2, crowding_penalty=1.0)
        env.max_steps = 2
        assert_same(env.restore(snapshot), obs)
        assert env.max_steps == 4
        assert_same(play(env, 9), future)


@pytest.mark.parametrize("scenario", ["navigation", "giveway"])
def test_a_saved_snapshot_loads_safely_into_a_new_env(scenario, tmp_path):
    env = started(scenario, seed=3, success_bonus=5.0, **EPISODES)
    env.state.max_speed[1] = 0.3
    play(env, 5)
    torch.save(env.snapshot(), tmp_path / "snapshot.pt")
    fresh = swarp.make(scenario, n_envs=5, device="cpu", auto_reset=True, use_graph=True)
    fresh.restore(torch.load(tmp_path / "snapshot.pt", weights_only=True))
    assert fresh.scenario == env.scenario
    assert_same(play(fresh, 9), play(env, 9))


def test_a_snapshot_holds_no_autograd_history():
    env = started()
    env.step(torch.ones(5, 4, 2, requires_grad=True))
    snapshot = env.snapshot()
    assert env.state.pos.requires_grad
    assert not any(tensor.requires_grad for tensor in snapshot["state"].values())
    env.restore(snapshot)
    assert not env.state.pos.requires_grad


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def other(scenario="navigation", **options):
    return lambda _: started(scenario, backend="torch", **options).snapshot()


BAD = {
    "none": (lambda s: None, "expected a snapshot"),
    "empty": (lambda s: {}, "incomplete"),
    "format": (lambda s: s | {"format": 99}, "format 99"),
    "scenario": (other("giveway"), "of GiveWay"),
    "n_envs": (other(n_envs=3), "n_envs and dtype"),
    "dtype": (other(dtype=torch.float64), "n_envs and dtype"),
    "n_agents": (other(n_agents=3), "n_agents=3"),
    "noise": (other(**NOISE), "action_noise"),
    "max_steps": (lambda s: s | {"max_steps": 0}, "max_steps"),
    "range": (lambda s: s | {"options": s["options"] | {"margin": -1.0}}, "margin"),
    "unknown option": (lambda s: s | {"options": s["options"] | {"wind": 1.0}}, "wind"),
    "missing option": (lambda s: s | {"options": without(s["options"], "margin")}, "margin"),
    "missing field": (lambda s: s | {"state": without(s["state"], "goal")}, "'goal'"),
    "no state": (lambda s: s | {"state": None}, "state"),
    "no options": (lambda s: s | {"options": None}, "options"),
}


@pytest.mark.parametrize(("spoil", "message"), BAD.values(), ids=BAD)
def test_a_bad_snapshot_is_explained_and_changes_nothing(spoil, message):
    env, twin = started(**EPISODES), started(**EPISODES)
    snapshot = spoil(started(seed=8, max_speed=0.5, max_steps=2).snapshot())
    with pytest.raises((TypeError, ValueError), match=message):
        env.restore(snapshot)
    assert (env.scenario, env.max_steps) == (twin.scenario, 4)
    assert_same(play(env, 5), play(twin, 5))


TENSORS = [
    torch.tensor(1.0),
    torch.zeros(0),
    torch.zeros(5, 4, 2).to_sparse(),
    torch.zeros(5, 4, 2, device="meta"),
    torch.full((5, 4, 2), torch.nan),
    torch.zeros(1, 1, 1).expand(5, 4, 2),
    torch.full((5,), -7, dtype=torch.int32),
    torch.ones(5, 4, 2, requires_grad=True),
]
JUNK = st.recursive(
    st.sampled_from([None, True, -1, 2**70, 0.5, 1e308, torch.nan, "", "pos", *TENSORS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", 1]), inner),
    max_leaves=2,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(data=st.data(), junk=JUNK, part=st.sampled_from([{}, {"source": 1}, {"envs": [2]}]))
def test_any_damage_to_a_snapshot_is_refused_whole_or_restored_whole(data, junk, part):
    env = started(seed=1)
    before, snapshot = env.snapshot(), started(max_speed=1.0 if part else 0.5).snapshot()
    snapshot["format"] = data.draw(st.sampled_from([1, 2]))
    node = data.draw(st.sampled_from([snapshot, snapshot["options"], *[snapshot["state"]] * 2]))
    node[data.draw(st.sampled_from([*node, "extra", "held_back", 3]))] = junk
    try:
        env.restore(snapshot, **part)
    except swarp.SimulationError:
        pass
    except (TypeError, ValueError) as error:
        assert "snapshot" in str(error)  # noqa: PT017
        after = env.snapshot()
        assert_same(after.pop("state"), before.pop("state"))
        assert after == before
        return
    row = snapshot["state"]["goal"][part.get("source", 2)]
    torch.testing.assert_close(env.state.goal[2], row, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_an_env_has_the_same_future_and_its_own_memory(runner, clone):
    env = started(env_offset=2, **EPISODES, **runner)
    env.configure(max_speed=0.5)
    env.max_steps = 3
    play(env, 4)
    twin = clone(env)
    assert (twin.scenario, twin.settings, twin.max_steps) == (env.scenario, env.settings, 3)
    assert_same(play(twin, 7), play(env, 7))


def test_an_env_pickles_before_its_first_reset():
    env = swarp.make("navigation", n_envs=5, device="cpu", seed=2)
    twin = pickle.loads(pickle.dumps(env))
    with pytest.raises(RuntimeError, match="first"):
        play(twin, 1)
    assert_same(twin.reset(), env.reset())


def stored_by(version):
    """For each task, a `snapshot` that this release took, and its `obs`."""
    return torch.load(Path(__file__).with_name(f"snapshots_{version}.pt"), weights_only=True)


@pytest.mark.parametrize(("version", "count"), [("0.2.0", 12), ("0.3.1", 16)])
def test_each_scenarios_snapshot_from_an_earlier_release_opens(version, count):
    stored = without(stored_by(version), "kitted")
    assert len(stored) == count
    for name, then in stored.items():
        old = then["snapshot"]["state"]
        env = swarp.make(name, n_envs=len(old["pos"]), device="cpu", backend="torch")
        env.reset()
        start = env.snapshot()["state"]
        torch.testing.assert_close(env.restore(then["snapshot"]), then["obs"])
        new = {field: start[field] for field in start.keys() - old.keys()}
        torch.testing.assert_close(dict(env.state), without(old, "held_back") | new)


class Resting(Oracle):
    def start(self, s):
        self.place_agents(s)

    def observe(self, s):
        return s.pos


swarp.register_scenario("kitted", Kitted, oracle=Resting)


def kitted(**options):
    return swarp.make(Kitted, n_envs=2, device="cpu", backend="torch", **{"spare": SPARE} | options)


def test_an_old_snapshot_keeps_its_momentum_and_fits_options_that_have_since_grown():
    snapshot = stored_by("0.3.1")["kitted"]["snapshot"]
    old, env = copy.deepcopy(snapshot["state"]), kitted()
    assert old["held_back"][:, :3].any()
    assert old["held_back"][:, 3].any()  # which an agent without inertia never got back
    expected = old["vel"] + old["held_back"] * torch.tensor([[1], [1], [1], [0]])
    env.restore(snapshot)
    assert_same(env.state.vel, expected)
    assert env.state.joint_engaged.all()
    assert_same(snapshot["state"], old)

    env.reset()
    env.restore(snapshot, envs=[0], source=1)
    assert_same(env.state.vel[0], expected[1])
    env = kitted(starts=snapshot)
    env.reset()
    assert_same(env.state.vel, expected[env.state.start_index])
    with pytest.raises(ValueError, match="'held_back': add it to 'vel'"):
        kitted(starts=old)


@pytest.mark.parametrize(
    "options",
    [
        {"model": Holonomic(control="force", restitution=0.5)},
        {"model": Holonomic(control="force", mass=2.0)},
        {"bodies": [CRATE]},
        {"bodies": [CRATE.replace(max_speed=3.0), Kitted.bodies[1]]},
        {"bodies": [CRATE.replace(inertia=1.0), Kitted.bodies[1]]},
        {"joint": ROD.replace(engaged=False)},
        {"base": Kitted.base.replace(substeps=8)},
        {"base": Kitted.base.replace(contact_forces=True)},
        {"spare": {"drones": [Quadrotor()] * 3}},
    ],
)
def test_an_old_snapshot_of_other_options_is_refused(options):
    with pytest.raises(ValueError, match=f"the snapshot has {min(options)}="):
        kitted(**options).restore(stored_by("0.3.1")["kitted"]["snapshot"])
