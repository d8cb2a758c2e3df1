"""Time navigation with each neighbour search, to find the team size from which the grid wins."""

import tyro
from rich.table import Table

from swarp.benchmark.throughput import Options, measure
from swarp.cli.common import console


def table(agents: tuple[int, ...] = (32, 64, 80, 96, 128), device: str | None = None) -> Table:
    searches = ("all_pairs", "grid")
    result = Table("Agents", "All pairs, ns an agent", "Grid")
    for team in agents:
        options = [Options(device=device, options=(f"search={search}",)) for search in searches]
        rows = [measure("navigation", max(1, 65536 // team), team, each) for each in options]
        result.add_row(str(team), *(f"{row['agent_step_ns']:.0f}" for row in rows))
    return result


if __name__ == "__main__":
    console().print(tyro.cli(table, description=__doc__))
