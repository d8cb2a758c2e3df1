"""`swarp new`."""

from __future__ import annotations

import importlib.resources
import importlib.util
import keyword
import re
from pathlib import Path
from string import Template

from swarp.cli.common import console
from swarp.registry import SCENARIOS


def new(name: str, /, directory: Path = Path()) -> None:
    """Write a working scenario and its test, as a starting point for your own.

    Args:
        name: the name of the scenario and of its module, such as my_task.
        directory: where the two files go.
    """
    cls = name.title().replace("_", "")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or any(map(keyword.iskeyword, (name, cls))):
        raise ValueError(
            f"a name is lower-case letters, digits and _, and no keyword: got {name!r}"
        )
    paths = {"scenario": directory / f"{name}.py", "test": directory / f"test_{name}.py"}
    for path in paths.values():
        if path.exists():
            raise FileExistsError(f"{path} already exists")
    if name in SCENARIOS or importlib.util.find_spec(name):
        raise ValueError(f"{name!r} is already a scenario or a Python module: pick another name")
    directory.mkdir(parents=True, exist_ok=True)
    for kind, path in paths.items():
        template = importlib.resources.files("swarp.cli") / f"{kind}.py.template"
        with path.open("x") as file:
            file.write(Template(template.read_text()).substitute(name=name, cls=cls))
    console().print(f"wrote {paths['scenario']} and {paths['test']}. Next:", soft_wrap=True)
    console().print(f"  swarp demo {paths['scenario']}\n  pytest {paths['test']}", soft_wrap=True)
