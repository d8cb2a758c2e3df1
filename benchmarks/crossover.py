"""Time navigation with each neighbour search, to find the team size from which the grid wins."""

import tyro
from rich.table import Table

from swarp.benchmark.throughput import Options, measure
from swarp.commands import console


def main(agents: tuple[int, ...] = (32, 48, 64, 96, 128), device: str | None = None) -> None:
    searches = ("all_pairs", "grid")
    table = Table("agents", *searches, title="ns an agent-step")
    for team in agents:
        options = [Options(device=device, options=(f"search={search}",)) for search in searches]
        rows = [measure("navigation", max(1, 65536 // team), team, each) for each in options]
        table.add_row(str(team), *(f"{row['agent_step_ns']:.1f}" for row in rows))
    console().print(table)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
