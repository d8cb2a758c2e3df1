"""Plays envs side by side and compares their bits."""

import torch

import swarp
from swarp import AgentInfo, PerAgent, Scenario, real, vec2
from swarp._compiler.memory import Entry
from swarp.device import norm, uniform2
from swarp.testing.compare import named

NOISE = {"action_noise": 0.1, "observation_noise": 0.01}

RUNNERS = {
    "fused": {},
    "phased": {"schedule": "phased"},
    "block": {"schedule": "block"},
    "graph": {"use_graph": True},
    "torch": {"backend": "torch"},
}


class Beacon(Scenario):
    """The least that has a goal, an ending and a gradient."""

    n_agents: int = 2
    weight: float = 1.0
    reach: float = 0.05

    goal: PerAgent[vec2]
    distance: AgentInfo[real]

    def reset(self, e: int, i: int):
        super().reset(e, i)
        self.goal[e, i] = uniform2(self, e, i, 1) - vec2(0.5)

    def update(self, e: int, i: int):
        self.distance[e, i] = norm(self.goal[e, i] - self.pos[e, i])

    def success(self, e: int) -> bool:
        return self.distance[e, 0] < self.reach

    def reward(self, e: int, i: int):
        return -self.weight * self.distance[e, i]

    def observe(self, e: int, i: int):
        return [self.pos[e, i], self.goal[e, i] - self.pos[e, i]]


def started(scenario="navigation", **options):
    """A reset env; by default five envs on the CPU."""
    env = swarp.make(scenario, **{"n_envs": 5, "device": "cpu", "seed": 0} | options)
    env.reset()
    return env


def reverse_threads(env):
    """Have the fibers of an env's blocks run from the last thread to the first."""
    env._backend._runner.table.words[Entry.LAST] = 0
    return env


def actions_for(env, steps, seed=0):
    """Actions in [-1, 1]. An env's depend on its global index, and not on the batch."""
    first = env.settings.env_offset
    shape = (first + env.n_envs, steps, env.n_agents, env.act_dim)
    unit = torch.rand(shape, generator=torch.Generator().manual_seed(seed), device="cpu")
    return (2 * unit[first:] - 1).transpose(0, 1).contiguous().to(env.device, env.dtype)


def copied(tensors):
    return {name: tensor.detach().clone() for name, tensor in dict(tensors).items()}


def play(env, steps, seed=0):
    """Copies of each step's outputs."""
    return [copied(named(env.step(actions))) for actions in actions_for(env, steps, seed)]


def rows(steps, index):
    """Some envs' share of what `play` gave."""
    return [{name: tensor[index] for name, tensor in step.items()} for step in steps]


def assert_same(ours, theirs):
    """Nested tensors are exactly equal, in dtype and shape too."""
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def dense_run(device):
    """The last outputs of 4096 teams that press toward the centre. Other processes import this."""
    env = started(n_envs=4096, n_agents=16, device=device)
    obs = env.observe()
    for _ in range(100):
        outputs = named(env.step(-10 * obs[..., :2]))
        obs = outputs["obs"]
    return {name: tensor.cpu() for name, tensor in outputs.items()}
