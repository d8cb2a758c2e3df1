"""Run each scenario under random and saturated actions, and watch its values and our memory."""

import resource
import time

import tyro

import swarp
from swarp.scenarios import SCENARIOS
from swarp.testing import soak

MOST_GROWTH = 8
"""MiB that the peak may rise by once the first tenth has run."""


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(
    scenarios: tuple[str, ...] = tuple(SCENARIOS),
    agent_steps: int = 100_000_000,
    envs: int = 4096,
    device: str | None = None,
) -> None:
    for name in scenarios:
        env = swarp.make(name, n_envs=envs, device=device, auto_reset=True, seed=0)
        steps, start = -(-agent_steps // (envs * env.n_agents)), time.perf_counter()
        soak(env, steps // 10)
        before = peak_mib()
        soak(env, steps)
        growth = peak_mib() - before
        print(f"{name}: {time.perf_counter() - start:.0f} s, {growth:+.1f} MiB", flush=True)
        if growth > MOST_GROWTH:
            raise SystemExit(f"{name}'s memory grew")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
