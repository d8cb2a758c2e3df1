"""Agents find their ways to their goals through walls on a grid."""

import math
from typing import Any, Literal

import numpy as np
import warp as wp

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d
from swarp._world.maps.grid import Map
from swarp._world.maps.reading import as_map, with_scen
from swarp._world.maps.tasks import check_tasks, default_team, far_tasks, longest_path
from swarp._world.world import MAX_GRID_SIDE

RING = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))


class Maze(sw.Task):
    """Each agent finds its way to its own goal, through walls on a grid.

    `map` is "u", "big" or "hardest", a MovingAI .map or text file, an image, a text grid, or a
    `swarp.planning.Map` or its fields as a dict. A ROS map's .yaml keeps its size in metres, and is
    resampled to `cell`. `scen` adds the tasks of a MovingAI .scen file.
    With no map, each episode has a new one of `columns` by `rows`: each cell is a wall with the
    chance `density`, unless that might cut the free cells in two.

    Start, by `tasks`; by default "listed" if the map has any, and else "random":
    - "listed": agent i takes the map's task i, between the centres of its two cells.
    - "drawn": each agent draws one of the map's tasks.
    - "far": each draws a pair of cells whose path is at least 3/4 of the longest.
    - "random": each draws two cells of the largest free region.
    A drawn start or goal is uniform over the middle of its cell. No two agents share a start cell,
    or a goal cell.

    Observation, 10 + 4 * n_neighbours + (2 * view + 1)² numbers: position (2), velocity (2), offset
    to the goal (2), that over its length plus a cell (2), and offset from the centre of one's cell
    in half cells (2). Then each nearest neighbour's relative position and velocity (4; zeros if
    there is none), 1 for each wall among the cells within `view` (x varies fastest, from the top
    left), and any `lidar`'s distances.

    Action: a velocity.

    Reward: `progress` toward the goal in a straight line, in metres, minus `crowding_penalty` *
    `crowding`, plus `success_bonus` on success. `crowding` sums a ramp, 0 at a gap of `margin` and
    1 at contact, over the nearest neighbours and the nearest wall.

    Ending: success, when every agent is within `goal_radius` of its goal.

    Info, for the episode so far: each agent's `path_length` in metres; and the `sum_of_costs` and
    the largest, `makespan`, where an agent's cost is the steps until it last came onto its goal.
    For this step: the share `at_goal`, `distance`, `progress` and `crowding`; and
    `wall_collisions` and `agent_collisions`, which count those gaps under a tenth of a radius.
    """

    map: Map | None = None
    scen: str | None = None
    tasks: Literal["listed", "drawn", "far", "random"] | None = None
    columns: int = bounded(8, least=1, most=MAX_GRID_SIDE)
    rows: int = bounded(8, least=1, most=MAX_GRID_SIDE)
    density: float = bounded(0.2, least=0.0, most=1.0)
    view: int = bounded(2, least=0, most=8)
    n_neighbours: int = bounded(3, least=1, most=64)
    lidar: sw.Lidar | None = None
    substeps: int = 1
    dt: float = 0.05
    cell: float = bounded(0.4, above=0.0)
    agent_radius: float = bounded(0.05, above=0.0)
    goal_radius: float = bounded(0.1, above=0.0)
    max_speed: float = bounded(1.0, above=0.0)
    margin: float = bounded(0.03, above=0.0)
    crowding_penalty: float = bounded(0.02, least=0.0)
    success_bonus = 2.0

    # What agents draw from: a count, then that many cells or pairs, each as y * columns + x.
    _offers: sw.Table[int]
    goal: sw.PerAgent[vec2]
    cost: sw.PerAgent[int]
    travelled: sw.PerAgent[real]
    distance: sw.AgentInfo[real]
    progress: sw.AgentInfo[real]
    crowding: sw.AgentInfo[real]
    path_length: sw.AgentInfo[real]
    wall_collisions: sw.AgentInfo[int]
    agent_collisions: sw.AgentInfo[int]
    at_goal: sw.EnvInfo[real]
    makespan: sw.EnvInfo[int]
    sum_of_costs: sw.EnvInfo[int]

    def __init__(self, **options: Any) -> None:
        """Files are read once, here: the options then hold the map itself."""
        source, scen = options.get("map"), options.pop("scen", None)
        if source is None and scen is not None:
            raise ValueError("scen needs the map that it is for")
        if source is not None:
            grid = as_map(source, cell=options.get("cell", type(self).cell))
            grid = grid if scen is None else with_scen(grid, scen)
            options = {"n_agents": default_team(source, grid, type(self).n_agents)} | options
            options["map"] = grid
        super().__init__(**options)

    @property
    def law(self) -> str:
        """How starts and goals are chosen: `tasks`, or its default for this map."""
        return self.tasks or ("listed" if self.map and self.map.starts else "random")

    @property
    def paired(self) -> bool:
        """Whether a start and its goal are chosen together, as one task."""
        return self.law != "random"

    @property
    def generated(self) -> bool:
        return self.map is None

    @property
    def source(self) -> Map | None:
        """The map, with the tasks that agents take."""
        return far_tasks(self.map) if self.map and self.law == "far" else self.map

    @property
    def horizon(self) -> int:
        cells = longest_path(self.map) if self.map else self.columns + self.rows
        return 50 + math.ceil(1.5 * cells * self.cell / (self.max_speed * self.dt) - 1e-9)

    def check(self) -> None:
        fits = 2 * max(self.agent_radius, self.margin / 2) < self.cell
        self.require(fits, "{agent_radius} and {margin} must fit {cell}")
        short = self.goal_radius + self.max_speed * self.dt <= self.cell
        self.require(short, "{goal_radius} and one step span {cell}")
        self.require(self.map is not None or not self.paired, "{tasks} needs a map")
        cells = len(self.map.mainland) if self.map else self.columns * self.rows
        roomy = self.paired or cells > self.n_agents
        self.require(roomy, f"{{n_agents}} do not fit the map's {cells} free cells")
        if self.paired and self.source:
            check_tasks(self.source, self.n_agents, in_order=self.law == "listed")

    def world(self) -> sw.WorldConfig:
        blocked = self.map.blocked if self.map else np.zeros((self.rows, self.columns), bool)
        agent = sw.Holonomic(radius=self.agent_radius, max_speed=self.max_speed)
        grid = sw.WallGrid(blocked=blocked, cell=self.cell, per_env=self.generated)
        return self.arena(agent, wall_grid=grid)

    def table_values(self) -> dict[str, Any]:
        if (grid := self.source) is None:
            return {"_offers": [self.columns * self.rows]}
        offers = grid.mainland
        if self.paired:
            offers = np.stack([grid.starts, grid.goals], 1) @ (1, grid.columns)
        return {"_offers": np.append(len(offers), offers)}

    def may_block(self, e: int, x: int, y: int) -> bool:
        """Whether the free cells beside a cell stay connected around it if it becomes a wall."""
        free = [not d.is_wall(self, e, x + dx, y + dy) for dx, dy in RING]
        joins = [free[k] & free[k + 1] & free[(k + 2) % 8] for k in range(0, 8, 2)]
        return sum(free[::2]) - sum(joins) <= 1

    def reset_env(self, e: int) -> None:
        if not self.generated:
            return
        for k in range(self.rows * self.columns):
            self.wall_cells[e, k // self.columns, k % self.columns] = False
        spare = self.rows * self.columns - 2 * self.n_agents
        # Visit cells in four rounds of non-adjacent ones, so that no corner of the map is favoured.
        for turn in range(4):
            for y in range(turn // 2, self.rows, 2):
                for x in range(turn % 2, self.columns, 2):
                    chosen = d.uniform(self, e, y * self.columns + x, 5) < self.density
                    if chosen and spare > 0 and self.may_block(e, x, y):
                        self.wall_cells[e, y, x] = True
                        spare -= 1

    def offer(self, p: vec2, end: int) -> int:
        """The start (`end` 0) or goal (1) cell that a random point `p` within ±1 selects."""
        k = min(int((p[0] + 1.0) * 0.5 * self._offers[0]), self._offers[0] - 1)
        if self.generated:
            return k
        return self._offers[1 + 2 * k + end] if self.paired else self._offers[1 + k]

    def centre(self, cell: int) -> vec2:
        columns = self.world.wall_grid.columns
        return d.cell_centre(self, cell % columns, cell // columns)

    def in_cell(self, p: vec2, centre: vec2) -> bool:
        return max(abs(p[0] - centre[0]), abs(p[1] - centre[1])) < 0.5 * self.cell

    def vacant(self, e: int, count: int, cell: int, taken: Any) -> bool:
        centre, columns = self.centre(cell), self.world.wall_grid.columns
        if d.is_wall(self, e, cell % columns, cell // columns):
            return False
        return d.apart(taken, e, count, centre, 0.5 * self.cell, square=True)

    def start_is_free(self, e: int, i: int, p: vec2) -> bool:
        if self.paired and not self.vacant(e, i, self.offer(p, 1), self.goal):
            return False
        return self.vacant(e, i, self.offer(p, 0), self.pos)

    def goal_is_free(self, e: int, i: int, p: vec2) -> bool:
        home = self.in_cell(self.pos[e, i], self.centre(self.offer(p, 1)))
        return not home and self.vacant(e, i, self.offer(p, 1), self.goal)

    def jitter(self, e: int, i: int, draw: int) -> vec2:
        """An offset too small to put a start on a wall, or a step from a goal in the next cell."""
        clear = 0.5 * (self.goal_radius + self.max_speed * self.dt)
        room = max(0.5 * self.cell - max(1.5 * self.agent_radius, clear), 0.0)
        return d.uniform_box(self, e, room, i=i, draw=draw)

    def reset(self, e: int, i: int) -> None:
        if self.law == "listed":
            self.pos[e, i] = self.centre(self._offers[1 + 2 * i])
            self.goal[e, i] = self.centre(self._offers[2 + 2 * i])
            return
        start = d.sample(self, e, i, 0, 1.0, self.start_is_free)
        self.pos[e, i] = self.centre(self.offer(start, 0)) + self.jitter(e, i, 2)
        goal = start if self.paired else d.sample(self, e, i, 1, 1.0, self.goal_is_free)
        self.goal[e, i] = self.centre(self.offer(goal, 1)) + self.jitter(e, i, 3)

    def to_goal(self, e: int, i: int) -> real:
        return d.norm(self.goal[e, i] - self.pos[e, i])

    def update(self, e: int, i: int) -> None:
        p, r = self.pos[e, i], self.radius[e, i]
        distance, was = self.to_goal(e, i), self.before.to_goal(e, i)
        resting = max(distance, was) < self.goal_radius
        travelled = self.travelled[e, i] + d.norm(p - self.before.pos[e, i])
        self.cost[e, i] = wp.where(resting, self.cost[e, i], self.steps[e])
        self.travelled[e, i] = self.path_length[e, i] = travelled
        self.distance[e, i] = distance
        self.progress[e, i] = was - distance
        wall = min(d.tile_gap(self, e, p, r + max(self.margin, 0.2 * r)), d.wall_gap(self, p)) - r
        gaps = [d.neighbour_gap(self, e, i, k) for k in range(self.n_neighbours)]
        self.crowding[e, i] = sum([d.ramp(gap, self.margin) for gap in [wall, *gaps]])
        self.wall_collisions[e, i] = wall < 0.1 * r
        self.agent_collisions[e, i] = sum([gap < 0.1 * r for gap in gaps])

    def arrived(self, e: int) -> int:
        return sum(self.distance[e, i] < self.goal_radius for i in range(self.n_agents))

    def update_env(self, e: int) -> None:
        self.at_goal[e] = self.arrived(e) / self.n_agents
        self.sum_of_costs[e] = sum(self.cost[e, i] for i in range(self.n_agents))
        self.makespan[e] = max(self.cost[e, i] for i in range(self.n_agents))

    def success(self, e: int) -> bool:
        return self.arrived(e) == self.n_agents

    def dense_reward(self, e: int, i: int) -> real:
        return self.progress[e, i] - self.crowding_penalty * self.crowding[e, i]

    def walls_around(self, e: int, x: int, y: int) -> Any:
        side, left, top = 2 * self.view + 1, x - self.view, y - self.view
        return [real(d.is_wall(self, e, left + k % side, top + k // side)) for k in range(side**2)]

    def observe(self, e: int, i: int) -> Any:
        p = self.pos[e, i]
        x, y, offset = d.column_at(self, p), d.row_at(self, p), self.goal[e, i] - p
        return {
            "pos": p,
            "vel": self.vel[e, i],
            "to_goal": offset,
            "near_goal": offset * (1.0 / (d.norm(offset) + self.cell)),
            "within": (p - d.cell_centre(self, x, y)) * (2.0 / self.cell),
            "neighbours": d.neighbours(self, e, i, self.pos, self.vel),
            "walls": self.walls_around(e, x, y),
            "lidar": self.lidar.scan(e, i) if self.lidar else [],
        }
