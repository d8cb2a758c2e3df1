import pytest
import torch

import swarp
from swarp import registry
from swarp.train import Config, networks, train
from swarp.train.ranks import Ranks
from swarp.train.trainer import Trainer

TINY = {"n_envs": 8, "steps": 8, "minibatches": 2, "width": 8, "eval_every": 2, "eval_episodes": 8}


class Duel(swarp.Scenario):
    """Two teams race to the right. Each earns its own speed, less its rival's."""

    has_success = False

    def world(self):
        teams = [swarp.Group(name=name, size=2) for name in ("red", "blue")]
        return swarp.WorldConfig(agents=[swarp.Holonomic()] * 4, groups=teams, half_extent=4.0)

    def reward(self, e, i):
        lead = sum((1.0 if j < 2 else -1.0) * self.vel[e, j][0] for j in range(4))
        return lead if i < 2 else -lead


@pytest.fixture(autouse=True)
def _forget_what_a_test_registers(monkeypatch):
    entries, known = dict(registry._entries()), dict(networks.NETWORKS)
    monkeypatch.setattr(registry, "_entries", lambda: entries)
    yield
    for name in networks.NETWORKS.keys() - known.keys():
        del networks.NETWORKS[name]


@pytest.fixture(scope="session")
def tiny():
    """Makes the config of a run of a few iterations of 64 env-steps."""

    def config(scenario="giveway", iterations=6, recipe=(), env=(), **fields):
        return Config(
            scenario=Duel if scenario == "Duel" else scenario,
            env={"max_steps": 5} | dict(env),
            recipe=TINY | dict(recipe),
            **{"max_env_steps": 64 * iterations, "device": "cpu"} | fields,
        )

    return config


@pytest.fixture(scope="session")
def started(tiny):
    """Makes a trainer from the arguments of `tiny`."""

    def trainer(*args, **keywords):
        made = Trainer(tiny(*args, **keywords).resolved(), Ranks(torch.device("cpu")))
        made.start()
        return made

    return trainer


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    """The outcome of navigation's own recipe."""
    config = Config(scenario="navigation", max_env_steps=1_500_000, max_minutes=60, device="cpu")
    return train(config, tmp_path_factory.mktemp("learned"))
