"""The Python in the README and the manual runs, each page as one program."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from swarp import Environment

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


MANUAL = [pytest.param(page, marks=pytest.mark.slow) for page in PAGES[1:] if code(page)]


@pytest.mark.parametrize("page", [PAGES[0], *MANUAL], ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code(page))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(
        r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    )
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
def test_the_manual_builds_as_a_site_with_the_docstrings(tmp_path):
    command = [sys.executable, "-m", "sphinx", "--fail-on-warning", ROOT / "docs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the ball rolls" in (tmp_path / "scenarios.html").read_text()
    assert Environment.__doc__.splitlines()[0].split("`")[0] in (tmp_path / "api.html").read_text()


def test_the_guides_warp_task_takes_at_most_30_lines():
    first = (ROOT / "docs/writing-scenarios.md").read_text().split("```")[1]
    assert "class Reach" in first
    assert len(first.splitlines()[1:]) <= 30
