"""Time CAMAR with holonomic agents, on an open field or among the walls of a map.

- Observation: 8 numbers, the direction of the goal and the 3 nearest objects (fewer in a team of
  under 4), each zeroed beyond a window of 0.3. No velocity.
- Contacts: a softplus penalty spring of stiffness 500 on every pair of agents.
- Integration: force control, semi-implicit Euler, dt 0.01. One substep here; CAMAR's default is 2.
- Reward: a bonus on the goal, another when the whole team is, a collision penalty, and progress
  towards the goal (weight 0 by default).
- Resets: uniform starts and goals, with no check for overlap, for the whole batch every 100 steps.
  An env whose team arrives sooner reports done and plays on.

The map is defined here because that is CAMAR's cheapest case: its `random_grid` keeps a border of
circles even with no obstacles, and its grid maps shuffle their cells at each reset. With `--walls`,
each blocked cell is one circle, as in CAMAR's own grid maps, and starts and goals are free cells.
"""

from typing import Any

import jax
import jax.numpy as jnp

from .harness import EPISODE_STEPS, field_half_width, make_parser, report
from .jax_rollout import Task, measure, select_device

CELL = 0.4


def make_task(n_agents: int, walls: list[str] | None) -> Task:
    from camar.environment import Camar
    from camar.maps.base import base_map

    half = field_half_width(n_agents)

    class OpenField(base_map):
        num_agents = n_agents
        num_landmarks = 0
        height = width = 2 * half

        def setup_rad(self) -> None:
            self.agent_rad = self.landmark_rad = self.goal_rad = 0.05

        def reset(self, key: jax.Array) -> tuple[Any, ...]:
            starts, goals = jax.random.uniform(key, (2, n_agents, 2), minval=-half, maxval=half)
            return key, jnp.zeros((0, 2)), starts, goals, self.generate_sizes(key)

    def centres(mark: str) -> jax.Array:
        rows = enumerate(walls or [])
        cells = [(x, y) for y, row in rows for x, cell in enumerate(row) if cell == mark]
        return CELL * jnp.array(cells, jnp.float32).reshape(-1, 2)

    blocked, free = centres("#"), centres(".")

    class Walled(OpenField):
        num_landmarks = len(blocked)

        def setup_rad(self) -> None:
            self.agent_rad, self.goal_rad, self.landmark_rad = 0.05, 0.1, CELL / 2

        def reset(self, key: jax.Array) -> tuple[Any, ...]:
            starts, goals = free[jax.random.randint(key, (2, n_agents), 0, len(free))]
            return key, blocked, starts, goals, self.generate_sizes(key)

    env = Camar(Walled() if walls else OpenField(), max_steps=EPISODE_STEPS, frameskip=0)
    return Task(env.reset, env.step, lambda key: jax.random.uniform(key, (n_agents, 2), minval=-1))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--walls", nargs="+", help="a map's rows, of # and .")
    args = parser.parse_args()
    select_device(args)
    scenario = "walls" if args.walls else "open field"
    report("camar", args, scenario=scenario, **measure(make_task(args.agents, args.walls), args))


if __name__ == "__main__":
    main()
