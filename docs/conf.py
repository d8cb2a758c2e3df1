"""Sphinx's settings. The front page is the README, and each scenario's section its docstring."""

import inspect
import re
from pathlib import Path

import swarp
from swarp.cli.listing import defaults
from swarp.registry import BUILT_IN, PORTED
from swarp.scenarios import SCENARIOS

project, release, html_theme = "swarp", swarp.__version__, "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"


def front_page() -> str:
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    pages = re.findall(r"^\| \[.*?\]\(docs/(.*?)\.md\)", readme, re.M)
    text = re.sub(r"\]\((docs/)?", lambda link: "](" if link[1] else "](../", readme)
    return "\n".join([text, "```{toctree}", ":hidden:", *pages, "```"])


def specification(name: str) -> str:
    cls = SCENARIOS[name]
    return f"\n## {name}\n\n{inspect.cleandoc(cls.__doc__)}\n\nOptions: `{defaults(cls)}`\n"


def complete(app: object, page: str, source: list[str]) -> None:
    if page == "index":
        source[0] = front_page()
    elif page == "scenarios":
        source[0] += "".join(map(specification, BUILT_IN))
    elif page == "suites":
        source[0] += "".join(map(specification, PORTED))


def setup(app) -> None:
    app.connect("source-read", complete)
