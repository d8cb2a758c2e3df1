"""What the comparisons with mpe2 and VMAS share."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

MPE_MODULES = {
    "simple": "simple_v3",
    "simple_adversary": "simple_adversary_v3",
    "simple_crypto": "simple_crypto_v3",
    "simple_push": "simple_push_v3",
    "simple_reference": "simple_reference_v3",
    "simple_speaker_listener": "simple_speaker_listener_v4",
    "simple_spread": "simple_spread_v4",
    "simple_tag": "simple_tag_v4",
    "simple_world_comm": "simple_world_comm_v3",
}


def ported(suite, task, *, quick):
    """A test's parameter. All of a task's tests run in one worker, which compiles it once."""
    marks = [pytest.mark.xdist_group(f"{suite}_{task}")] + ([] if quick else [pytest.mark.slow])
    return pytest.param(task, marks=marks)


def assert_same_distribution(ours, theirs):
    """Two-sample tests of each column of `[samples, size]`, at a joint level of 0.001."""
    ours, theirs = (np.asarray(each, float).round(4) for each in (ours, theirs))
    assert ours.shape[1:] == theirs.shape[1:]
    p = stats.ks_2samp(ours, theirs, method="asymp").pvalue
    assert p.min() > 0.001 / len(p), f"columns {np.flatnonzero(p <= 0.001 / len(p))} differ"


def vmas_agents(theirs):
    """VMAS's agents in our order, where its scripted leader comes last."""
    return sorted(theirs.world.agents, key=lambda agent: agent.name == "target")


def vmas_bodies(theirs):
    return [each for each in theirs.world.landmarks if each.movable or each.rotatable]


def vmas_markers(theirs, *names):
    return [each for each in theirs.world.landmarks if each.name.startswith(names)]


def stacked(things, name):
    return torch.stack([getattr(each.state, name) for each in things], 1)


def _wall(theirs):
    """The solid boxes of a wall, and its open slots, each in the order of x."""
    slots = vmas_markers(theirs, "passage")
    parts = (stacked([each for each in slots if each.collide == solid], "pos") for solid in (1, 0))
    return [each.take_along_dim(each[..., :1].argsort(1), 1) for each in parts]


def _task_state(task, theirs):
    """The fields of a ported task, from what a running VMAS shows of its own."""
    scenario, world, fields = theirs.scenario, theirs.world, {}
    if goals := vmas_markers(theirs, "goal", "joint_goal"):
        fields["goal"] = stacked(goals, "pos").squeeze(1)
    if "passage" in task:
        fields["obstacle_pos"], openings = _wall(theirs)
        fields["opening"] = openings[:, 0]
    if task.startswith("joint_passage"):
        fields["goal_angle"], fields["through"] = goals[0].state.rot[:, 0], scenario.passed > 0
    if task == "joint_passage_size":
        fields["opening"], fields["narrow"] = scenario.big_passage_pos, scenario.small_passage_pos
    if task in ("discovery", "flocking", "simple_tag", "simple_world_comm"):
        fields["obstacle_pos"] = stacked([each for each in world.landmarks if each.collide], "pos")
    if task.startswith("simple") and (free := [x for x in world.landmarks if not x.collide]):
        fields["landmark"] = stacked(free, "pos")
    if task in ("simple_adversary", "simple_push"):
        fields["chosen"] = torch.tensor(free.index(world.agents[-1].goal))
    if task == "simple_speaker_listener":
        fields["chosen"] = torch.tensor(free.index(world.agents[0].goal_b))
    if task == "simple_reference":
        fields["chosen"] = torch.tensor([free.index(agent.goal_b) for agent in world.agents])
    if task == "simple_crypto":
        fields["secret"], fields["key"] = world.agents[2].secret, world.agents[2].key
    if task == "dispersion":
        fields["food"] = stacked(world.landmarks, "pos")
        fields["eaten"] = torch.stack([food.eaten for food in world.landmarks], 1)
    if task == "dropout":
        fields["reached"] = goals[0].eaten
    if task == "sampling":
        fields["centre"], fields["peak"] = torch.stack(scenario.locs, 1), scenario.max_pdf
        fields["peak"] = fields["peak"] * math.tau * scenario.covs[0]
        fields["used"] = (scenario.sampled.view(-1, 100, 16) << torch.arange(16)).sum(-1)
    return fields


def vmas_state(task, theirs, env):
    """The state of `env`, with all that the running VMAS env shows put in."""
    agents, fields = vmas_agents(theirs), _task_state(task, theirs)
    fields |= {name: stacked(agents, name) for name in ("pos", "vel")}
    if bodies := vmas_bodies(theirs):
        fields |= {f"body_{name}": stacked(bodies, name) for name in ("pos", "vel")}
        fields["body_angle"] = stacked(bodies, "rot")[..., 0]
        fields["body_spin"] = stacked(bodies, "ang_vel")[..., 0]
    state = {name: field.clone() for name, field in dict(env.state).items()}
    if "obstacle_pos" in fields:  # any after these are fixed segments
        boxes = fields.pop("obstacle_pos")
        state["obstacle_pos"][:, : boxes.shape[1]] = boxes
    for name, value in fields.items():
        state[name].copy_(value)
    return state


def load_mpe(env, world):
    """Put the start of an episode of mpe2 into an env of one."""
    state = env.state

    def places(things):
        return torch.tensor(np.array([each.state.p_pos for each in things]))[None]

    state.pos = places(world.agents)
    if "secret" in dir(state):
        alice = world.agents[2]
        state.secret, state.key = (torch.tensor(x)[None] for x in (alice.goal_a.color, alice.key))
        return
    solid = [each for each in world.landmarks if each.collide]
    if solid:
        state.obstacle_pos = places(solid)
    if markers := [each for each in world.landmarks if not each.collide]:
        state.landmark = places(markers)
    if "chosen" in dir(state):
        if state.chosen.ndim > 1:
            state.chosen = torch.tensor([[markers.index(agent.goal_b) for agent in world.agents]])
        else:
            first = world.agents[0]
            state.chosen = markers.index(first.goal_a if first.movable else first.goal_b)
