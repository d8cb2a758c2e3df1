"""Reading maps, and their shortest paths."""

import itertools
import math
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from swarp._world.maps.tasks import far_tasks
from swarp.planning import Map, as_map, distance_field, load_map, shortest_path
from swarp.scenarios.maze import Maze

MAP = "type octile\nheight 3\nwidth 5\nmap\n..@.T\n.G.OO\n.T...\n"
SCEN = (
    "version 1\n0\tmy.map\t5\t3\t0\t2\t4\t2\t6.00000000\n1\tmy.map\t5\t3\t0\t0\t1\t1\t1.41421356\n"
)
EXPECTED = Map(
    walls=["..#.#", "...##", ".#..."],
    starts=[(0, 2), (0, 0)],
    goals=[(4, 2), (1, 1)],
    lengths=[6, 1.41421356],
)

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def load(folder, text=MAP, scen=SCEN):
    (folder / "my.map").write_bytes(text.encode())
    (folder / "my.scen").write_bytes(scen.encode())
    return load_map(folder / "my.map", folder / "my.scen")


SAVED = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "spaces for tabs": lambda text: text.replace("\t", "   "),
    "tabs for spaces": lambda text: text.replace(" ", "\t"),
    "upper case": str.upper,
    "lower case": str.lower,
    "padded": lambda text: "\n" + text.replace("\n", " \n\n  "),
    "a name with spaces": lambda text: text.replace("my.map", "my 2 map"),
    "width first": lambda text: text.replace("height 3\nwidth 5", "width 5\nheight 3"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_read_the_same_however_they_were_saved(tmp_path, save):
    assert load(tmp_path, save(MAP), save(SCEN)) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".G.OO", ".G.O", "my.map:6: 4 cells, for a width of 5"),
        (".G.OO", ".G?OO", r"my.map:6: '\?' is none of"),
        (".G.OO", ".G\0OO", "my.map:6: this is not UTF-8"),
        ("height 3", "height 4", "my.map:7: 3 rows, for a height of 4"),
        ("height 3", "height 1", "my.map:6: 3 rows, for a height of 1"),
        ("height 3", "height 999999999", "my.map:2: a map has 1 to 2048"),
        ("height 3", "height three", "my.map:2: expected 'height N'"),
        ("width 5", "height 3", "my.map:3: expected"),
        ("map\n..@.T\n.G.OO\n.T...\n", "", "my.map:3: the file ends"),
        ("5\t3\t0\t0", "5\t3\t2\t0", r"my.scen:3: the start \(2, 0\) is in a wall"),
        ("0\t0\t1\t1", "0\t0\t3\t0", r"my.scen:3: the goal \(3, 0\) cannot be reached"),
        ("0\t2\t4\t2", "0\t2\t5\t2", r"my.scen:2: the goal \(5, 2\) is off the 5 by 3 map"),
        ("0\t2\t4\t2", "-1\t2\t4\t2", "my.scen:2: the start .* is off"),
        ("5\t3\t0\t2", "3\t5\t0\t2", "my.scen:2: this is for a map 3 wide and 5 high"),
        ("\t6.00000000", "", "my.scen:2: expected a bucket"),
        ("6.00000000", "6,0", "my.scen:2: expected a bucket"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_line(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, MAP.replace(old, new), SCEN.replace(old, new))


@quick
@given(
    st.booleans(), st.integers(0, 80), st.integers(0, 3), st.text("\n\t .@G-19eéß\r", max_size=3)
)
def test_any_slip_reads_or_names_its_line(tmp_path_factory, in_map, place, cut, typed):
    texts = [MAP, SCEN]
    texts[not in_map] = texts[not in_map][:place] + typed + texts[not in_map][place + cut :]
    try:
        grid, message = load(tmp_path_factory.getbasetemp(), *texts), "my.map:1: "
        assert grid.blocked.shape == (3, 5)
    except ValueError as error:
        message = str(error)
    assert Path(message.split(":")[0]).stem == "my"
    assert message.split(":")[1].isdigit()


def test_every_form_of_a_map_gives_the_same(tmp_path):
    text = "\n  S.#g\n  #s..\n  G...\n"
    expected = Map(walls=["..#.", "#...", "...."], starts=[(0, 0), (1, 1)], goals=[(3, 0), (0, 2)])
    (tmp_path / "grid.txt").write_text(text)
    described = {
        "walls": expected.blocked,
        "starts": np.array(expected.starts),
        "goals": expected.goals,
    }
    forms = text, text.split(), tmp_path / "grid.txt", str(tmp_path / "grid.txt"), described
    assert [as_map(form) for form in forms] == [expected] * 5
    assert as_map(expected.blocked.astype(int).tolist()) == Map(walls=expected.walls)
    assert repr(expected) != repr(Map(walls=expected.walls))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("S..\n..\n..G", "text:2: it has 2 cells, and the first has 3"),
        ("S..\n. .\n..G", "text:2: ' ' is none"),
        ("S..\nS.G", "text:2: there are 2 S and 1 G"),
        ("S.#\n\n.#G", "text:3: the goal .* cannot be reached"),
        ("##\n##", "no free cell"),
        ("." * 2049 + "\n", "text:1: a map has at most 2048"),
        (
            {"walls": [".#"], "starts": [(1, 0)], "goals": [(0, 0)]},
            "task 1: the start .* in a wall",
        ),
        ({"walls": [".."], "starts": [(1, 0)]}, "each start needs a goal"),
        ([[0, 2]], "text, or bools"),
        ("bigg", "no file bigg, and the layouts are"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_map_is_refused(source, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        as_map(source)


YAML = (
    "image: lab.pgm\nresolution: 0.050000\norigin: [-10.0, -10.0, 0.0]\nnegate: 0\n"
    "occupied_thresh: 0.65\nfree_thresh: 0.196\n"
)
GREYS = np.array([[254, 254, 0, 254], [254, 205, 206, 254], [10, 254, 254, 255]], np.uint8)
"""ROS saves a free pixel as 254, an occupied one as 0 and an unknown one as 205."""

LAB = ("..#.", ".#..", "#...")


def ros_map(folder, text=YAML, greys=GREYS):
    header = f"P5\n# CREATOR: map_saver\n{greys.shape[1]} {len(greys)}\n255\n"
    (folder / "lab.pgm").write_bytes(header.encode() + greys.tobytes())
    (folder / "lab.yaml").write_bytes(text.encode())
    return folder / "lab.yaml"


@pytest.mark.parametrize(
    ("old", "new", "walls"),
    [
        ("", "", LAB),
        ("\n", "  \r\n\r\n", LAB),
        ("image: lab.pgm", "\ufeffImage: './lab.pgm'  # floor 2\nmode: Trinary", LAB),
        ("0.050000", "5e-2", LAB),
        ("negate: 0", "negate: false", LAB),
        ("negate: 0", "negate: 1", ("##.#", "####", ".###")),
        ("negate: 0", "mode: raw", ("##.#", "####", ".###")),
        ("0.196", "0.25", ("..#.", "....", "#...")),
    ],
)
def test_a_ros_map_is_free_where_its_description_says(tmp_path, old, new, walls):
    assert as_map(str(ros_map(tmp_path, YAML.replace(old, new)))) == Map(
        walls=walls, resolution=0.05
    )


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "1", "I;16", "ink on nothing"])
def test_an_image_is_a_wall_where_it_is_dark(tmp_path, mode):
    blocked = Map(walls=LAB).blocked
    greys = np.where(blocked, 40, 250).astype(np.uint8)
    if mode == "I;16":
        image = Image.fromarray(greys.astype(np.uint16) * 257)
    elif mode == "ink on nothing":
        image = Image.new("RGBA", (4, 3))
        image.putalpha(Image.fromarray(blocked))
    else:
        image = Image.fromarray(greys).convert(mode, dither=Image.Dither.NONE)
    image.save(tmp_path / "floor.PNG")
    assert load_map(tmp_path / "floor.PNG", cell=0.4) == Map(walls=LAB)


@quick
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, min_side=9)), st.integers(1, 20))
def test_a_resampled_cell_is_a_wall_if_it_overlaps_one(blocked, centimetres):
    blocked[:4, :4] = False
    fine = blocked.repeat(5, 0).repeat(5, 1)
    rows, columns = (side // centimetres for side in fine.shape)
    tiles = fine[: rows * centimetres, : columns * centimetres]
    expected = tiles.reshape(rows, centimetres, columns, centimetres).any((1, 3))
    grid = as_map(Map(walls=blocked, resolution=0.05), cell=centimetres / 100)
    assert np.array_equal(grid.blocked, expected)


@pytest.mark.parametrize("options", [{}, {"cell": 0.2}])
def test_a_maze_on_a_ros_map_has_its_size_in_metres(tmp_path, options):
    maze = Maze(map=ros_map(tmp_path, greys=GREYS.repeat(16, 0).repeat(16, 1)), **options)
    assert (maze.map.columns * maze.cell, maze.map.rows * maze.cell) == pytest.approx((3.2, 2.4))
    assert Maze(**maze.options() | {"map": maze.map.options()}) == maze


def test_a_ros_map_with_too_many_pixels_loads_with_larger_cells(tmp_path):
    path = ros_map(tmp_path, greys=np.full((8, 4000), 254, np.uint8))
    with pytest.raises(ValueError, match=r"lab\.yaml: it would be 4000 cells across.*`cell`"):
        load_map(path)
    grid = load_map(path, cell=0.4)
    assert grid == Map(walls=["." * 500], resolution=0.4)
    with pytest.raises(ValueError, match=r"tasks are on cells of 0\.4"):
        as_map(grid.replace(starts=[(0, 0)], goals=[(1, 0)]), cell=0.2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lab.pgm", "gone.pgm", "gone.pgm"),
        ("lab.pgm", "lab.yaml", "lab.yaml: cannot read the image"),
        ("resolution: 0.050000", "", "lab.yaml: .* 'resolution'"),
        ("0.050000", "0,05", "lab.yaml: .* resolution must be float"),
        ("0.050000", "-1", "lab.yaml: .* resolution must be above 0"),
        ("negate: 0", "negate: [", "lab.yaml: this is no ROS map"),
        (YAML, "", "lab.yaml: .* expected keys"),
        ("0.196", "0", "lab.yaml: the map has no free cell"),
    ],
)
def test_a_bad_ros_map_is_refused_with_the_files_name(tmp_path, old, new, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_map(ros_map(tmp_path, YAML.replace(old, new)))


def by_relaxation(blocked, goal, connectivity):
    """Path lengths by trying every move until none helps."""
    free = {(x, y) for y, x in np.argwhere(~blocked).tolist()}
    lengths, changed = {goal: 0.0}, True
    while changed:
        changed = False
        for (x, y), (dx, dy) in itertools.product(
            list(lengths), itertools.product((-1, 0, 1), repeat=2)
        ):
            if {(x + dx, y), (x, y + dy), (x + dx, y + dy)} <= free and not (
                connectivity == 4 and dx * dy
            ):
                length = lengths[x, y] + math.hypot(dx, dy)
                if length < lengths.get((x + dx, y + dy), math.inf) - 1e-9:
                    lengths[x + dx, y + dy], changed = length, True
    return lengths


@quick
@given(
    arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)),
    st.sampled_from([4, 8]),
    st.data(),
)
def test_paths_are_shortest_and_cut_no_corner(blocked, connectivity, data):
    goal = tuple(data.draw(st.integers(0, size - 1)) for size in blocked.shape[::-1])
    blocked[goal[::-1]] = False
    grid, lengths = Map(walls=blocked), by_relaxation(blocked, goal, connectivity)
    for (y, x), length in np.ndenumerate(distance_field(grid, goal, connectivity)):
        assert length == pytest.approx(lengths.get((x, y), math.inf))
    for start, length in lengths.items():
        route = shortest_path(grid, start, goal, connectivity)
        steps = list(itertools.pairwise(route.cells))
        assert (route.cells[0], route.cells[-1]) == (start, goal)
        assert route.cost == pytest.approx(length) == sum(math.dist(*step) for step in steps)
        for (x, y), (u, v) in steps:
            assert math.dist((x, y), (u, v)) < (1.1 if connectivity == 4 else 1.5)
            assert not blocked[[y, v, v], [u, x, u]].any()


def test_fields_come_in_batches_and_bad_cells_are_refused():
    fields = distance_field(EXPECTED, [[(0, 0), (4, 2)]])
    assert fields.shape == (1, 2, 3, 5)
    assert fields[0, 1, 2, 0] == 6
    with pytest.raises(ValueError, match="cannot be reached"):
        shortest_path(EXPECTED, (0, 0), (3, 0))
    with pytest.raises(TypeError, match="two integers"):
        shortest_path(EXPECTED, (0.5, 0), (1, 0))
    with pytest.raises(ValueError, match="connectivity must be one of 4, 8"):
        shortest_path(EXPECTED, (0, 0), (1, 0), connectivity=6)


@pytest.mark.parametrize(("name", "shape"), [("u", (5, 5)), ("big", (8, 8)), ("hardest", (9, 12))])
def test_each_layout_is_one_region_and_its_far_tasks_are_far(name, shape):
    grid = as_map(name)
    assert (grid.blocked.shape, grid.regions.max()) == (shape, 1)
    cells = np.argwhere(~grid.blocked)[:, ::-1]
    lengths = distance_field(grid, cells)[:, ~grid.blocked]
    far = far_tasks(grid)
    assert len(far.starts) == (lengths >= 0.75 * lengths.max()).sum() > 0
    for start, goal in zip(far.starts, far.goals, strict=True):
        assert shortest_path(grid, start, goal).cost >= 0.75 * lengths.max()


@pytest.mark.skipif("SWARP_MOVINGAI" not in os.environ, reason="needs a folder of MovingAI's files")
def test_movingais_reference_lengths_are_reproduced():
    scens = sorted(Path(os.environ["SWARP_MOVINGAI"]).glob("*.scen"))
    assert scens
    for scen in scens:
        grid = load_map(scen.with_name(scen.read_text().split()[3]), scen)
        costs = [
            shortest_path(grid, *task).cost for task in zip(grid.starts, grid.goals, strict=True)
        ]
        assert costs == pytest.approx(grid.lengths, abs=1e-4)
