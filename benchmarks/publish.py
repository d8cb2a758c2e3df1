"""Measure again, and rewrite the tables and the plot of docs/performance.md."""

import re
import sys
from pathlib import Path

import compare_adapters
import compare_maps
import compare_scenarios
import compare_sims
import compare_suites
import crossover
import survey
import tyro
from matplotlib.figure import Figure
from rich.table import Table

from swarp._core.options import suggest
from swarp.cli.common import console

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
NEARBY = ("50x5", "5001x3", "5001x15", "3001x17", "901x70")


def markdown(table: Table) -> str:
    rows = zip(*([column.header, "---", *column.cells] for column in table.columns), strict=True)
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([*lines, *["", str(table.caption)] * bool(table.caption)])


def draw(rows: list[compare_sims.Row]) -> None:
    """A panel for each shape, with a bar for each simulator."""
    shapes = compare_sims.by_shape(rows)
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    panels = figure.subplots(1, len(shapes), sharey=True)
    for axes, (shape, sims) in zip(panels, shapes.items(), strict=True):
        rates = [row["env_steps_per_s"] / 1e6 for row in sims.values()]
        colours = ["tab:blue" if sim.startswith("swarp") else "tab:gray" for sim in sims]
        bars = axes.barh([compare_sims.LABELS[sim] for sim in sims], rates, color=colours)
        axes.bar_label(bars, [f"{rate:.3g}" for rate in rates], padding=2)
        axes.set(title="{} envs of {}".format(*shape), xlim=(0, 1.3 * max(rates)), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(f"million env-steps a second on {rows[0]['hardware']}", fontsize="medium")
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)


def peers(**options: object) -> list[compare_sims.Row]:
    rows = compare_sims.measure(compare_sims.Options(**options))
    for row in rows:
        if "error" in row:
            sys.exit(f"{row['sim']}: {row['error']}")
    return rows


def main(
    parts: tuple[str, ...] = (), peer_python: str = sys.executable, map_file: Path | None = None
) -> None:
    """
    Args:
        parts: the tables to measure, as the page's comments name them; by default all.
        peer_python: an interpreter with benchmarks/requirements.txt installed.
        map_file: MovingAI's random-32-32-10.map, without which the table of maps is left alone.
    """

    def headline() -> Table:
        draw(rows := peers(peer_python=peer_python))
        return compare_sims.table(rows)

    tables = {
        "peers": headline,
        "nearby": lambda: compare_sims.table(
            peers(peer_python=peer_python, shapes=NEARBY, sims=("swarp", "camar", "jaxmarl"))
        ),
        "vmas": compare_suites.against_vmas,
        "mpe": lambda: compare_suites.against_jaxmarl(peer_python),
        "gradients": compare_scenarios.gradients,
        "resets": compare_scenarios.resets,
        "crossover": crossover.table,
        "adapters": lambda: compare_adapters.table(compare_adapters.measure_all()),
        **survey.PARTS,
    }
    if map_file:
        tables["maps"] = lambda: compare_maps.table(map_file, peer_python=peer_python)
    for name in set(parts) - tables.keys():
        sys.exit(f"there is no part {name!r}. {suggest(name, tables)}")
    for name in parts or tables:
        console().print(name, table := tables[name]())
        text = PAGE.read_text(encoding="utf-8")
        start, stop = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", text, re.S).span(1)
        PAGE.write_text(f"{text[:start]}\n{markdown(table)}\n\n{text[stop:]}", encoding="utf-8")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
