"""Two small tasks that the default policy cannot solve, trained with and without what they need."""

from pathlib import Path

import tyro

import swarp as sw
from swarp import device as d
from swarp.train import Config, evaluate, train


class Recall(sw.Task):
    """An agent is shown a side only at the start, and must move to it in the episode's last step.

    It does not observe itself, so it cannot keep the cue in its position or its velocity.
    """

    n_agents: int = 1
    delay: int = 8

    side: sw.PerEnv[sw.real]

    def reset_env(self, e):
        self.side[e] = 1.0 if d.uniform_box(self, e, 1.0)[0] > 0.0 else -1.0

    def reset(self, e, i):
        self.pos[e, i] = sw.vec2(0.0)

    def success(self, e):
        return self.steps[e] >= self.delay and self.vel[e, 0][0] * self.side[e] > 0.0

    def terminated(self, e, success):
        return self.steps[e] >= self.delay

    def observe(self, e, i):
        return {"cue": self.side[e] * (self.steps[e] == 0)}


class Parting(sw.Task):
    """Two agents that observe the same must go opposite ways: the first left, the second right."""

    n_agents: int = 2

    @property
    def horizon(self):
        return 20

    def reset(self, e, i):
        self.pos[e, i] = sw.vec2(0.0, i - 0.5)

    def outwards(self, e, i):
        return (2 * i - 1) * self.pos[e, i][0]

    def success(self, e):
        return all(self.outwards(e, i) > 0.5 for i in range(2))

    def dense_reward(self, e, i):
        return -d.progress(self.outwards, e, i)

    def observe(self, e, i):
        return {"steps": self.steps[e]}


RECIPE = {"n_envs": 128, "steps": 16, "minibatches": 4, "width": 32, "eval_every": 4}
ABLATIONS = {
    Recall: ({"network": "mlp"}, {"network": "gru"}),
    Parting: ({"share": "group"}, {"share": "none"}),
}


def main(
    out: Path = Path("runs/ablations"), seeds: tuple[int, ...] = (0, 1, 2), device: str = "cpu"
) -> None:
    for task, changes in ABLATIONS.items():
        for change in changes:
            [(name, value)] = change.items()
            rates = []
            for seed in seeds:
                config = Config(
                    scenario=task,
                    recipe=RECIPE | change,
                    seed=seed,
                    max_env_steps=50_000,
                    device=device,
                )
                folder = train(config, out / task.__name__ / value / f"seed-{seed}").folder
                rates.append(f"{evaluate(folder, device=device)['policy'].solve_rate:.3f}")
            print(f"{task.__name__} with {name}={value} solves", *rates)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
