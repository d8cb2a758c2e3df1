"""Grid maps and their shortest paths, and search with the simulator as its successor function."""

from swarp._world.maps.grid import Map
from swarp._world.maps.paths import Route, distance_field, shortest_path
from swarp._world.maps.reading import as_map, load_map
from swarp.planning.search import Plan, Planner, straight_line
from swarp.planning.successors import Moves, Nodes, held_actions

__all__ = [
    "Map",
    "Moves",
    "Nodes",
    "Plan",
    "Planner",
    "Route",
    "as_map",
    "distance_field",
    "held_actions",
    "load_map",
    "shortest_path",
    "straight_line",
]
