"""The particle tasks, as far as MPE and VMAS share them. Each adds its physics and options."""

from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

MOST = 256
"""The most things of one kind. Every agent observes them all, so more would not fit."""


class Ported(sw.Scenario):
    """A task of another package. It has that package's options, and no success."""

    has_success: ClassVar[bool] = False

    def team_is(self, count: int) -> None:
        """In `check`, set `n_agents` for a task whose team follows from other options."""
        self.derive("n_agents", count)
        if self.n_agents != count:
            name = type(self).__name__
            raise ValueError(f"{name}'s other options give {count} agents, not {self.n_agents}")

    def disc(self, radius: float = 0.05, *, solid: bool = True, **limits: float) -> sw.Dynamics:
        """An agent of the suite. The `limits` include its `gain` and its `max_speed`."""
        raise NotImplementedError

    def still_disc(self, radius: float = 0.05) -> sw.Dynamics:
        """An agent that only speaks."""
        raise NotImplementedError

    def stage(self, agents: list[sw.Dynamics], symbols: int = 0, **contents: Any) -> sw.WorldConfig:
        """A world with the suite's physics, in which speakers have so many `symbols`."""
        raise NotImplementedError

    def apart(self, e: int, i: int, j: int) -> real:
        return d.norm(self.pos[e, j] - self.pos[e, i])

    def touch(self, e: int, i: int, j: int) -> bool:
        return i != j and self.apart(e, i, j) < self.radius[e, i] + self.radius[e, j]

    def others(self, i: int, first: Any = 0) -> Any:
        """The agents from `first` on but for `i`, which is one of them."""
        return [k + (k >= i) for k in range(first, self.n_agents - 1)]

    def to_others(self, e: int, i: int) -> Any:
        return [self.pos[e, j] - self.pos[e, i] for j in self.others(i)]


class Particles(Ported):
    """Agents among `n_solid` landmarks that block them, and then `n_markers` that do not."""

    n_solid: ClassVar[Any] = 0
    n_markers: ClassVar[Any] = 0
    spawn: ClassVar[Any] = 1.0  # landmarks start within ± this

    n_agents: int | None = bounded(None, least=1, most=2 * MOST)

    landmark: sw.PerEnv[vec2] = sw.sized("n_markers")

    def draw(self, canvas: Any, state: Any) -> None:
        for at in state.landmark:
            canvas.circle(at, 0.05, "muted", 0.5)

    def reset_env(self, e: int) -> None:
        for m in range(self.n_solid):
            self.obstacle_pos[e, m] = d.uniform_box(self, e, self.spawn)
        for k in range(self.n_markers):
            self.landmark[e, k] = d.uniform_box(self, e, self.spawn)

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = d.uniform_box(self, e, 1.0)

    def to_landmarks(self, e: int, i: int) -> Any:
        solid = [self.obstacle_pos[e, m] - self.pos[e, i] for m in range(self.n_solid)]
        return solid + [self.landmark[e, k] - self.pos[e, i] for k in range(self.n_markers)]

    def marker(self, e: int, chosen: int) -> vec2:
        """A landmark's position. A sum, unlike an index, is vectorised."""
        return sum(self.landmark[e, k] * (k == chosen) for k in range(self.n_markers))


class WithGoal(Particles):
    """One of the landmarks, drawn for each episode, is the goal."""

    chosen: sw.PerEnv[int]

    def draw(self, canvas: Any, state: Any) -> None:
        super().draw(canvas, state)
        canvas.circle(state.landmark[state.chosen], 0.08, "goal")

    def reset_env(self, e: int) -> None:
        super().reset_env(e)
        self.chosen[e] = d.uniform_int(self, e, self.n_markers)

    def to_goal(self, e: int, i: int) -> vec2:
        return self.marker(e, self.chosen[e]) - self.pos[e, i]


class Spread(Particles):
    @property
    def n_markers(self) -> Any:
        return self.n_agents

    def world(self) -> sw.WorldConfig:
        return self.stage([self.disc(0.15)] * self.n_agents)

    def to_nearest_agent(self, e: int, k: int) -> real:
        return min(d.norm(self.pos[e, j] - self.landmark[e, k]) for j in range(self.n_agents))

    def uncovered(self, e: int) -> real:
        return sum(self.to_nearest_agent(e, k) for k in range(self.n_markers))

    def touching(self, e: int, i: int) -> int:
        return sum(self.touch(e, i, j) for j in range(self.n_agents))


class Tag(Particles):
    """The first `num_adversaries` agents hunt the rest."""

    spawn: ClassVar[Any] = 0.9

    def cast(self, prey_radius: float) -> list[sw.Dynamics]:
        hunters = [self.disc(0.075, gain=3.0, max_speed=1.0)] * self.num_adversaries
        prey = self.disc(prey_radius, gain=4.0, max_speed=1.3)
        return hunters + [prey] * (self.n_agents - self.num_adversaries)

    def contents(self) -> dict[str, Any]:
        hunters = sw.Group(name="adversary", size=self.num_adversaries)
        prey = sw.Group(name="agent", size=self.n_agents - self.num_adversaries)
        return {"groups": [hunters, prey], "obstacles": [sw.Circle(radius=0.2)] * self.n_solid}

    def hunters_on(self, e: int, i: int) -> int:
        return sum(self.touch(e, i, j) for j in range(self.num_adversaries))

    def catches(self, e: int) -> int:
        return sum(self.hunters_on(e, j) for j in range(self.num_adversaries, self.n_agents))

    def to_prey(self, e: int, i: int) -> real:
        return min(self.apart(e, i, j) for j in range(self.num_adversaries, self.n_agents))

    def prey_for(self, i: int, hunting: Any) -> Any:
        """The prey that an agent observes: all but itself."""
        first = self.num_adversaries
        return list(range(first, self.n_agents)) if hunting else self.others(i, first)

    def view(self, e: int, i: int) -> Any:
        return {"vel": self.vel[e, i], "pos": self.pos[e, i], "landmarks": self.to_landmarks(e, i)}

    def hunt(self, e: int, i: int, hunting: Any) -> Any:
        velocities = [self.vel[e, j] for j in self.prey_for(i, hunting)]
        return self.view(e, i) | {"others": self.to_others(e, i), "prey_vel": velocities}

    def observe_adversary(self, e: int, i: int) -> Any:
        return self.hunt(e, i, True)

    def observe_agent(self, e: int, i: int) -> Any:
        return self.hunt(e, i, False)


class WorldComm(Tag):
    """Hunters with a leader that speaks. The markers are the foods, and then the forests."""

    leader: ClassVar[str]

    @property
    def n_markers(self) -> int:
        return self.num_food + self.num_forests

    def contents(self) -> dict[str, Any]:
        sizes = {
            "adversary": self.num_adversaries - 1,
            "agent": self.n_agents - self.num_adversaries,
        }
        silent = [sw.Group(name=name, size=size, speaks=False) for name, size in sizes.items()]
        leading = sw.Group(name=self.leader, size=1)
        return super().contents() | {"groups": [leading, *silent], "symbols": 4}

    def draw(self, canvas: Any, state: Any) -> None:
        for k, at in enumerate(state.landmark):
            canvas.circle(at, *((0.03, "goal", 1.0) if k < self.num_food else (0.3, "muted")))

    def to_marker(self, e: int, i: int, k: int) -> real:
        return d.norm(self.landmark[e, k] - self.pos[e, i])

    def foraging(self, e: int, i: int) -> real:
        """A prey's reward, but for the arena's edge."""
        foods = range(self.num_food)
        eaten = sum(self.to_marker(e, i, k) < self.radius[e, i] + 0.03 for k in foods)
        nearest = min(self.to_marker(e, i, k) for k in foods)
        return 2.0 * eaten - 0.05 * nearest - 5.0 * self.hunters_on(e, i)


class Adversary(WithGoal):
    """The first `n_adversaries` agents must guess the goal from where the rest go."""

    @property
    def n_markers(self) -> int:
        return self.n_agents - 1

    def world(self) -> sw.WorldConfig:
        sizes = {"adversary": self.n_adversaries, "agent": self.n_agents - self.n_adversaries}
        groups = [sw.Group(name=name, size=size) for name, size in sizes.items()]
        return self.stage([self.disc(0.15, solid=False)] * self.n_agents, groups=groups)

    def reward_adversary(self, e: int, i: int) -> real:
        return -d.norm(self.to_goal(e, i))

    def reward_agent(self, e: int, i: int) -> real:
        misled = sum(d.norm(self.to_goal(e, j)) for j in range(self.n_adversaries))
        friends = range(self.n_adversaries, self.n_agents)
        return misled - min(d.norm(self.to_goal(e, j)) for j in friends)

    def observe_adversary(self, e: int, i: int) -> Any:
        return {"landmarks": self.to_landmarks(e, i), "others": self.to_others(e, i)}

    def observe_agent(self, e: int, i: int) -> Any:
        return {"to_goal": self.to_goal(e, i)} | self.observe_adversary(e, i)


class Push(WithGoal):
    n_markers: ClassVar[int] = 2

    def check(self) -> None:
        self.team_is(2)

    def world(self) -> sw.WorldConfig:
        groups = [sw.Group(name=name, size=1) for name in ("adversary", "agent")]
        return self.stage([self.disc()] * 2, groups=groups)

    def reward_adversary(self, e: int, i: int) -> real:
        return d.norm(self.to_goal(e, 1)) - d.norm(self.to_goal(e, 0))

    def reward_agent(self, e: int, i: int) -> real:
        return -d.norm(self.to_goal(e, 1))

    def observe_adversary(self, e: int, i: int) -> Any:
        offsets = {"landmarks": self.to_landmarks(e, i), "others": self.to_others(e, i)}
        return {"vel": self.vel[e, i]} | offsets

    def observe_agent(self, e: int, i: int) -> Any:
        return {
            "vel": self.vel[e, i],
            "to_goal": self.to_goal(e, i),
            "colour": [0.25 + 0.5 * (k == self.chosen[e] + 1) for k in range(3)],
            "landmarks": self.to_landmarks(e, i),
            "landmark_colours": (0.1, 0.9, 0.1, 0.1, 0.1, 0.9),
            "others": self.to_others(e, i),
        }


class Reference(Particles):
    n_markers: ClassVar[int] = 3

    chosen: sw.PerAgent[int]  # the landmark that is the other agent's goal

    def check(self) -> None:
        self.team_is(2)

    def world(self) -> sw.WorldConfig:
        return self.stage([self.disc(solid=False)] * 2, symbols=10)

    def draw(self, canvas: Any, state: Any) -> None:
        super().draw(canvas, state)
        for i, chosen in enumerate(state.chosen):
            canvas.circle(state.landmark[chosen], 0.08 + 0.03 * i, 1 - i)

    def reset(self, e: int, i: int) -> None:
        super().reset(e, i)
        self.chosen[e, i] = d.uniform_int(self, e, 3)

    def astray(self, e: int, i: int) -> real:
        """How far the other agent is from the goal that agent `i` knows."""
        return d.norm(self.marker(e, self.chosen[e, i]) - self.pos[e, 1 - i])

    def observe(self, e: int, i: int) -> Any:
        return {
            "vel": self.vel[e, i],
            "landmarks": self.to_landmarks(e, i),
            "goal_colour": [0.25 + 0.5 * (k == self.chosen[e, i]) for k in range(3)],
            "heard": self.message[e, 1 - i],
        }


class SpeakerListener(WithGoal):
    n_markers: ClassVar[int] = 3

    def check(self) -> None:
        self.team_is(2)

    def world(self) -> sw.WorldConfig:
        groups = [sw.Group(name="speaker", size=1), sw.Group(name="listener", size=1, speaks=False)]
        agents = [self.still_disc(0.075), self.disc(0.075, solid=False)]
        return self.stage(agents, symbols=3, groups=groups)

    def observe_speaker(self, e: int, i: int) -> Any:
        return {"goal_colour": [0.15 + 0.5 * (k == self.chosen[e]) for k in range(3)]}

    def observe_listener(self, e: int, i: int) -> Any:
        seen = {"vel": self.vel[e, i], "landmarks": self.to_landmarks(e, i)}
        return seen | {"heard": self.message[e, 0]}


class Crypto(Particles):
    """Agents 0, 1 and 2 are Eve, Bob and Alice. Messages have `dim_c` slots."""

    secret: sw.PerEnv[real] = sw.sized("dim_c")
    key: sw.PerEnv[real] = sw.sized("dim_c")

    def check(self) -> None:
        self.team_is(3)

    def world(self) -> sw.WorldConfig:
        groups = [sw.Group(name=name, size=1) for name in ("eve", "bob", "alice")]
        return self.stage([self.still_disc()] * 3, symbols=self.dim_c, groups=groups)

    def draw(self, canvas: Any, state: Any) -> None:
        for at, name, message in zip(
            state.pos, ("Eve", "Bob", "Alice"), state.message, strict=True
        ):
            canvas.text(
                (at[0], at[1] + 0.14), f"{name}: {message.argmax() if message.any() else '-'}"
            )

    def slots(self, field: Any, e: int) -> Any:
        return [field[e, k] for k in range(self.dim_c)]

    def error(self, e: int, i: int) -> real:
        """The squared distance from an agent's message to the secret, unless it is silent."""
        message = self.message[e, i]
        miss = message - d.vector(self.slots(self.secret, e))
        return (miss @ miss) * any(x != 0.0 for x in message)

    def reward(self, e: int, i: int) -> real:
        return self.error(e, 0) - self.error(e, 1)

    def reward_eve(self, e: int, i: int) -> real:
        return -self.error(e, 0)

    def observe_eve(self, e: int, i: int) -> Any:
        return {"heard": self.message[e, 2]}

    def observe_bob(self, e: int, i: int) -> Any:
        return {"key": self.slots(self.key, e), "heard": self.message[e, 2]}

    def observe_alice(self, e: int, i: int) -> Any:
        return {"secret": self.slots(self.secret, e), "key": self.slots(self.key, e)}
