"""Learn the cost to go in a maze by value iteration, and search with it.

The cost is the L1 distance between learned embeddings of two places. Each motion primitive also has
an embedding of where it leads, so one call scores them all, as Q* needs.
"""

import time

import torch
import tyro
from torch import Tensor, nn

import swarp
from swarp.planning import Nodes, Planner, straight_line

SCALE = 5.0  # steps in one unit of an embedding


class CostToGo(nn.Module):
    """Embeddings stand at the corners of the cells, so the two sides of a wall share none."""

    def __init__(self, env: swarp.Environment, primitives: Tensor) -> None:
        super().__init__()
        self.grid, (self.count, self.steps) = env.world.wall_grid, primitives.shape[:2]
        corners = (self.grid.rows + 1) * (self.grid.columns + 1)
        self.place = nn.Linear(corners, 32, bias=False)
        self.shift = nn.Linear(corners, 32 * self.count, bias=False)

    def weights(self, points: Tensor) -> Tensor:
        cells = points[:, 0] / self.grid.cell
        across, up = (
            (1 - (cells[:, [k]] + n / 2 - torch.arange(n + 1).to(cells)).abs()).relu()
            for k, n in enumerate((self.grid.columns, self.grid.rows))
        )
        return (across[:, :, None] * up[:, None]).flatten(1)

    def offset(self, nodes: Nodes) -> Tensor:
        return self.place(self.weights(nodes.state["pos"]) - self.weights(nodes.state["goal"]))

    def value(self, nodes: Nodes) -> Tensor:
        """The steps to go."""
        return SCALE * self.offset(nodes).norm(1, dim=1)

    def by_primitive(self, nodes: Nodes) -> Tensor:
        """The steps to go through each primitive."""
        shift = self.shift(self.weights(nodes.state["pos"])).unflatten(1, (self.count, -1)) / 10
        return self.steps + SCALE * (self.offset(nodes).detach()[:, None] + shift).norm(1, dim=2)


def learn(env: swarp.Environment, sweeps: int) -> CostToGo:
    """Each sweep draws states, backs their values up one primitive, and fits the model to that."""
    planner = Planner(env)
    model = CostToGo(env, planner.primitives).to(env.device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, fused=True)
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, sweeps, 1e-3)
    for _ in range(sweeps):
        env.reset()
        # Starts are near the middle of a cell, and searches also go along the walls.
        actions = torch.randn(env.n_envs, 1, 2, device=env.device)
        for _ in range(3):
            env.step(actions)
        nodes = Nodes.of(env)
        with torch.no_grad():
            moves = planner.successors(nodes)
            targets = (moves.cost + model.value(moves.nodes) * ~moves.solved).view(len(nodes), -1)
        for _ in range(4):
            loss = nn.functional.mse_loss(model.value(nodes), targets.amin(1))
            optimizer.zero_grad()
            (loss + nn.functional.mse_loss(model.by_primitive(nodes), targets)).backward()
            optimizer.step()
        annealing.step()
    return model


def main(
    layout: str = "hardest",
    sweeps: int = 600,
    problems: int = 100,
    weight: float = 1.5,
    seed: int = 0,
    device: str | None = None,
) -> dict[str, tuple[int, float]]:
    """Returns each search's problems solved, and its mean of nodes generated.

    Args:
        layout: u, big, hardest or a map's file.
        problems: held-out starts and goals.
        weight: of the heuristic, in A* and Q*.
    """
    torch.manual_seed(seed)
    common = {"map": layout, "n_agents": 1, "tasks": "random", "seed": seed, "device": device}
    env, start = swarp.make("maze", n_envs=512, **common), time.perf_counter()
    model = learn(env, sweeps)
    print(f"learned in {time.perf_counter() - start:.0f} s")

    held_out = swarp.make("maze", n_envs=problems, env_offset=env.n_envs, **common)
    held_out.reset()
    planner = Planner(held_out)

    searches = {
        "A*, straight line": lambda: planner.astar(straight_line(held_out), weight, batch=1),
        "A*, learned": lambda: planner.astar(model.value, weight, batch=1),
        "Q*, learned": lambda: planner.qstar(model.by_primitive, weight, batch=1),
        "beam, learned": lambda: planner.beam(model.value, width=4),
    }
    results = {}
    for name, search in searches.items():
        start, plans = time.perf_counter(), search()
        costs = [plan.cost for plan in plans if plan.solved]
        results[name] = len(costs), sum(plan.generated for plan in plans) / problems
        steps, seconds = sum(costs) / max(len(costs), 1), time.perf_counter() - start
        print(
            f"{name:18} solves {len(costs):3} of {problems}, {results[name][1]:5.0f} nodes each, "
            f"{steps:.0f} steps a plan, {seconds:.1f} s"
        )
    return results


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
