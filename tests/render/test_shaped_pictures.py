"""Boxes and capsules in pictures, in a wall grid that also has a body."""

import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from swarp.render import overlays
from swarp.render.contacts import contact_points
from swarp.render.palette import AGENTS, NAMED
from swarp.render.renderer import Renderer
from swarp.render.row import Row


def test_agents_have_their_true_outlines_beside_a_body_and_a_wall(depot):
    depot.state.heading[0, 0] = 0.5
    renderer = Renderer(depot, 400, ())
    frame, view = renderer.frame(), renderer.canvases[0].view
    x, y = view.point(np.indices((400, 400)).T + 0.5).transpose(2, 0, 1)
    local = (x + 1j * y) * np.exp(-0.5j)
    depth = np.minimum(0.3 - abs(local.real), 0.15 - abs(local.imag))
    painted = (frame == AGENTS[0]).all(-1)
    assert not painted[depth < 0].any()
    assert painted[(depth > 0.03) & (abs(local) > 0.08)].all()  # but for its edge and its number
    for point, colour in [((-0.9, 0.9), NAMED["body"]), ((-0.73, -0.9), AGENTS[1])]:
        assert tuple(frame[tuple(view.pixel(point).astype(int)[::-1])]) == colour
    assert (frame[(abs(x - 1) < 0.45) & (abs(y - 1) < 0.45)] < 150).all()


@pytest.mark.parametrize(
    ("pos", "heading", "points"),
    [
        ((0.9, -1.35), 0.0, [(0.6, -1.5), (1.2, -1.5)]),  # flat on the arena's wall
        ((0.9, -1.2), 0.0, []),  # only the circle around it reaches that
        ((0.35, 1.0), math.pi / 2, [(0.5, 0.7), (0.5, 1.3)]),  # on the grid's wall
        ((-0.9, 0.65), 0.0, [(-1.1, 0.8), (-0.7, 0.8)]),  # on the body's shorter side
        ((-0.4, -0.9), 0.0, [(-0.7, -0.9)]),  # on the capsule's end
        ((0.5 - 0.45 / 2**0.5, 1.0), math.pi / 4, [(0.5, 1 + 0.15 / 2**0.5)]),  # by one corner
    ],
)
def test_contacts_are_on_the_outline(pos, heading, points, depot):
    depot.state.pos[0, 0], depot.state.heading[0, 0] = torch.tensor(pos), heading
    found = np.unique(contact_points(Row(depot, 0)).round(4), axis=0)
    np.testing.assert_allclose(found, np.reshape(points, (-1, 2)), atol=1e-4)


@pytest.mark.parametrize(
    ("agent", "velocity", "start"),
    [
        (0, (1.0, 0.0), (0.15, 0.0)),
        (0, (0.25, -1.0), (0.075, -0.3)),
        (1, (0.0, 1.0), (0.0, 0.1)),
        (1, (-2.6, 0.8), (-0.26, 0.08)),
    ],
)
def test_an_arrow_starts_on_the_outline(agent, velocity, start, depot):
    depot.state.heading[0, 0], depot.state.vel[0, agent] = math.pi / 2, torch.tensor(velocity)
    canvas = Mock(row=Row(depot, 0))
    overlays.draw_velocities(canvas)
    tail = canvas.arrow.call_args_list[agent].args[0]
    np.testing.assert_allclose(tail - canvas.row.state.pos[agent], start, atol=1e-6)
