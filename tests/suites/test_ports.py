"""The ported tasks as ordinary scenarios: checked, drawn, played and compiled for a GPU."""

import pytest
from cuda_build import build_of, compile_build

import swarp
from swarp.cli import main
from swarp.registry import PORTED
from swarp.testing import check_scenario

CHATTERING = ("ball_trajectory", "buzz_wire", "joint_passage", "joint_passage_size")
"""Their hinges' forces jump in every step, so finite differences cannot judge their gradients."""


def each_task(*always):
    """Every ported task. Those that are not named run only if `--tasks` asks for them."""
    marks = {name: [] if name in always else [pytest.mark.many_builds] for name in PORTED}
    return pytest.mark.parametrize("name", [pytest.param(n, marks=m) for n, m in marks.items()])


@pytest.mark.slow
@each_task("vmas_football")
def test_it_passes_every_check(name):
    check_scenario(name, skip=["gradients"] * name.endswith(CHATTERING), optimise=False)


@pytest.mark.slow
@each_task("mpe_simple_spread", "vmas_joint_passage")
def test_it_compiles_for_gpus_without_spills(name, tmp_path, request):
    build = build_of(swarp.make(name, device="cpu", schedule="block"))
    assert compile_build(build, tmp_path, request.config.getoption("--arch")).spills == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in PORTED]
)
def test_it_is_drawn_and_stays_finite(name):
    from swarp.render import Renderer

    env = swarp.make(name, n_envs=32, auto_reset=True)
    swarp.testing.soak(env, 120)
    renderer = Renderer(env, 200, "all")
    first = renderer.frame(0)
    renderer.step(swarp.evaluation.random_policy(env)(env.observe()))
    assert (renderer.frame(0) != first).any()


@pytest.mark.xdist_group("vmas_navigation")
def test_the_commands_need_no_expert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    brief = ["--envs", "4", "--options", "max_steps=3"]
    main(["demo", "vmas_navigation", *brief])
    assert "for agents, under a random policy" in capsys.readouterr().out
    main(["view", "vmas_navigation", "--save", "seen.gif", "--size", "100", *brief])
    assert {path.name for path in tmp_path.iterdir()} == {"vmas_navigation.gif", "seen.gif"}
