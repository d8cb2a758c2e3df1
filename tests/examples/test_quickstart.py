import runpy
from pathlib import Path


def test_the_expert_solves_nearly_every_episode():
    names = runpy.run_path(Path(__file__).parents[2] / "examples/quickstart.py")
    assert names["finished"] >= 1000
    assert names["solved"] >= 0.95 * names["finished"]
