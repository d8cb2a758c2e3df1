"""A speaker that knows the target tells a listener, which alone can move, where to go."""

import math
from typing import Any

import swarp as sw
from swarp import bounded, real, vec2
from swarp import device as d

RING = 0.75
"""The landmarks' distance from the centre."""

START = 0.25
"""The listener starts within this distance of the centre."""


class SpeakerListener(sw.Task):
    """A speaker that cannot move tells a listener, which cannot speak, which landmark to go to.

    The first landmark that the listener reaches ends the episode, so with messages cut
    (`dropout=1`) it succeeds once in `n_landmarks`.

    Groups: "speaker", then "listener", of one agent each. They pass through each other.

    Start: the speaker is at the centre, and the listener uniform within 0.25 of it. The landmarks
    are spaced evenly on a ring of radius 0.75, turned by a uniform angle. The target is one of
    them, at random.

    Observation: the speaker's is the target, one-hot (n_landmarks). The listener's is its offset to
    each landmark (2 each), then the message that it hears (n_landmarks; zeros if none).

    Action: the speaker's is a message of `n_landmarks` slots. If `discrete`, only the highest is
    sent, as a symbol. The listener's is a velocity.

    Reward, for both: the listener's `progress` toward the target in metres, plus `success_bonus`
    on success.

    Ending: the listener comes within `landmark_radius` of a landmark. It is a success if that is
    the target.

    Info: `progress`, and `astray`: whether the listener is at another landmark.
    """

    n_agents: int = bounded(2, least=2, most=2)
    n_landmarks: int = bounded(3, least=2, most=16)
    discrete: bool = True
    dropout: float = bounded(0.0, least=0.0, most=1.0)
    message_range: float | None = bounded(None, least=0.0)
    landmark_radius: float = bounded(0.1, above=0.0, most=0.25)

    landmark: sw.PerEnv[vec2] = sw.sized("n_landmarks")
    chosen: sw.PerEnv[int]
    goal: sw.PerEnv[vec2]
    progress: sw.EnvInfo[real]
    astray: sw.EnvInfo[bool]

    horizon = 40

    @property
    def spacing(self) -> tuple[float, float]:
        """The cosine and sine of the angle from one landmark to the next."""
        return math.cos(math.tau / self.n_landmarks), math.sin(math.tau / self.n_landmarks)

    def check(self) -> None:
        spaced = self.landmark_radius < RING * math.sin(math.pi / self.n_landmarks)
        self.require(spaced, "{n_landmarks} of {landmark_radius} overlap")

    def world(self) -> sw.WorldConfig:
        reach = {"range": self.message_range, "dropout": self.dropout}
        return self.arena(
            [sw.Stationary(layer=0), sw.Holonomic(layer=0)],
            groups=[
                sw.Group(name="speaker", size=1),
                sw.Group(name="listener", size=1, speaks=False),
            ],
            channel=sw.Channel(size=self.n_landmarks, discrete=self.discrete, **reach),
        )

    def draw(self, canvas: Any, state: Any) -> None:
        for k, at in enumerate(state.landmark):
            canvas.circle(at, self.landmark_radius, "goal" if k == state.chosen else "muted")
            canvas.text(at, chr(ord("A") + k), "ink", self.landmark_radius)
        if state.message[0].any():
            said = chr(ord("A") + state.message[0].argmax())
            canvas.text(state.pos[0] + (0.0, 0.14), f'"{said}"', "ink")

    def reset_env(self, e: int) -> None:
        draw = d.uniform2(self, e, 0, 1)
        chosen, at = int(draw[1] * self.n_landmarks), d.direction(math.tau * draw[0]) * RING
        self.chosen[e] = chosen
        for k in range(self.n_landmarks):
            self.landmark[e, k] = at
            at = d.from_frame(at, self.spacing)
        self.goal[e] = self.landmark[e, chosen]

    def reset(self, e: int, i: int) -> None:
        if i == 1:
            draw = d.uniform2(self, e, i, 0)
            self.pos[e, i] = d.direction(math.tau * draw[0]) * (START * draw[1] ** 0.5)

    def is_at(self, e: int, point: vec2) -> bool:
        return d.norm(point - self.pos[e, 1]) < self.landmark_radius

    def update_env(self, e: int) -> None:
        last = d.norm(self.goal[e] - self.before.pos[e, 1])
        self.progress[e] = last - d.norm(self.goal[e] - self.pos[e, 1])
        reached = sum(self.is_at(e, self.landmark[e, k]) for k in range(self.n_landmarks))
        self.astray[e] = reached > self.success(e)

    def success(self, e: int) -> bool:
        return self.is_at(e, self.goal[e])

    def terminated(self, e: int, success: bool) -> bool:
        return success or self.astray[e]

    def dense_reward(self, e: int, i: int) -> real:
        return self.progress[e]

    def observe_speaker(self, e: int, i: int) -> Any:
        return {"target": [self.chosen[e] == k for k in range(self.n_landmarks)]}

    def observe_listener(self, e: int, i: int) -> Any:
        offsets = [self.landmark[e, k] - self.pos[e, i] for k in range(self.n_landmarks)]
        return {"landmarks": offsets, "heard": d.heard(self, e, i, 0)}
