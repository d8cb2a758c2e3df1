import pytest

from swarp.train import Config, train

TINY = {"n_envs": 8, "steps": 8, "minibatches": 2, "width": 8, "eval_every": 2, "eval_episodes": 8}


@pytest.fixture(scope="session")
def tiny():
    """Makes the config of a run of a few iterations of 64 env-steps."""

    def config(scenario="giveway", iterations=6, recipe=(), env=(), **fields):
        return Config(
            scenario=scenario,
            env={"max_steps": 5} | dict(env),
            recipe=TINY | dict(recipe),
            **{"max_env_steps": 64 * iterations, "device": "cpu"} | fields,
        )

    return config


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    """The outcome of navigation's own recipe."""
    config = Config(scenario="navigation", max_env_steps=1_500_000, max_minutes=60, device="cpu")
    return train(config, tmp_path_factory.mktemp("learned"))
