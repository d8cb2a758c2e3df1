"""Time the ported tasks beside their originals: VMAS's, and JaxMARL's `simple_spread`.

Both sides take random continuous actions, and reset each env once in the task's horizon. swarp also
resets an env that ends sooner, and its episodes are staggered.
"""

import itertools
import statistics

import torch
import tyro
from compare_sims import rate, rounded
from rich.table import Table

import swarp
from swarp.benchmark.throughput import Options, measure
from swarp.cli.common import console
from swarp.cli.timing import median_seconds
from swarp.registry import SUITES

ENVS = 4096
SECONDS = 0.2
CPU = torch.device("cpu")


def our_rate(name: str, n_envs: int) -> float:
    return measure(name, n_envs, None, Options(device="cpu", seconds=SECONDS))["env_steps_per_s"]


@torch.no_grad()
def vmas_rate(task: str, n_envs: int) -> float:
    import vmas

    scenario = swarp.make_scenario(f"vmas_{task}")
    env = vmas.make_env(task, n_envs, seed=0, **scenario.keywords())
    actions = itertools.cycle([env.get_random_actions() for _ in range(20)])

    def step() -> None:
        env.step(next(actions))

    def reset() -> None:
        env.reset()

    step_s, reset_s = median_seconds(step, CPU, SECONDS), median_seconds(reset, CPU, SECONDS / 4)
    return n_envs / (step_s + reset_s / scenario.horizon)


def against_vmas(tasks: tuple[str, ...] = (), n_envs: int = ENVS) -> Table:
    table, ratios = Table("Task", "swarp, env-steps/s", "VMAS", "Ratio"), []
    for task in tasks or SUITES["vmas"]:
        ours, theirs = our_rate(f"vmas_{task}", n_envs), vmas_rate(task, n_envs)
        ratios.append(ours / theirs)
        table.add_row(f"`vmas_{task}`", rounded(ours), rounded(theirs), f"{ratios[-1]:.0f}x")
    mean = statistics.geometric_mean(ratios)
    table.caption = f"The geometric mean is {mean:.0f}x, and the least {min(ratios):.0f}x."
    return table


def against_jaxmarl(peer_python: str, sizes: tuple[int, ...] = (64, 1000, ENVS)) -> Table:
    table = Table("Envs", "`mpe_simple_spread`, env-steps/s", "JaxMARL", "Ratio")
    for n_envs in sizes:
        shape = ["--envs", str(n_envs), "--agents", "3", "--episode-steps", "25"]
        theirs = rate([peer_python, "-m", "peers.jaxmarl", *shape])
        ours = our_rate("mpe_simple_spread", n_envs)
        table.add_row(str(n_envs), rounded(ours), rounded(theirs), f"{ours / theirs:.1f}x")
    return table


def main(tasks: tuple[str, ...] = (), envs: int = ENVS, peer_python: str | None = None) -> None:
    """
    Args:
        tasks: VMAS's names of the tasks to time; by default all.
        envs: the size of a batch.
        peer_python: an interpreter that has JaxMARL, which is otherwise left out.
    """
    if peer_python:
        console().print(against_jaxmarl(peer_python, (envs,)))
    console().print(against_vmas(tasks, envs))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
