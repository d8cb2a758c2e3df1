"""A speaker that knows the target tells a listener, which alone can move, where to go."""

import math
from typing import Any

from swarp import (
    Channel,
    EnvInfo,
    Group,
    Holonomic,
    PerEnv,
    Scenario,
    Stationary,
    WorldConfig,
    bounded,
    real,
    sized,
    vec2,
)
from swarp.device import direction, from_frame, heard, norm, uniform2, unrolled

RING = 0.75
"""The landmarks' distance from the centre."""

START = 0.25
"""The listener starts within this distance of the centre."""


class SpeakerListener(Scenario):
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
    success_bonus: float = 1.0

    landmark: PerEnv[vec2] = sized("n_landmarks")
    chosen: PerEnv[int]
    goal: PerEnv[vec2]
    progress: EnvInfo[real]
    astray: EnvInfo[bool]

    @property
    def horizon(self) -> int:
        return 40

    @property
    def spacing(self) -> tuple[float, float]:
        """The cosine and sine of the angle from one landmark to the next."""
        return math.cos(math.tau / self.n_landmarks), math.sin(math.tau / self.n_landmarks)

    def check(self) -> None:
        if self.landmark_radius >= RING * math.sin(math.pi / self.n_landmarks):
            raise ValueError(
                f"n_landmarks={self.n_landmarks} of landmark_radius={self.landmark_radius} overlap"
            )

    def world(self) -> WorldConfig:
        return WorldConfig(
            agents=[Stationary(layer=0), Holonomic(layer=0)],
            groups=[Group(name="speaker", size=1), Group(name="listener", size=1, speaks=False)],
            channel=Channel(
                size=self.n_landmarks,
                discrete=self.discrete,
                range=self.message_range,
                dropout=self.dropout,
            ),
        )

    def draw(self, canvas: Any, state: Any) -> None:
        for k, at in enumerate(state.landmark):
            canvas.circle(at, self.landmark_radius, "goal" if k == state.chosen else "muted")
            canvas.text(at, chr(ord("A") + k), "ink", self.landmark_radius)
        if state.message[0].any():
            said = chr(ord("A") + state.message[0].argmax())
            canvas.text(state.pos[0] + (0.0, 0.14), f'"{said}"', "ink")

    def reset_env(self, e: int) -> None:
        draw = uniform2(self, e, 0, 1)
        chosen, at = int(draw[1] * real(self.n_landmarks)), direction(math.tau * draw[0]) * RING
        self.chosen[e] = chosen
        for k in range(self.n_landmarks):
            self.landmark[e, k] = at
            at = from_frame(at, self.spacing)
        self.goal[e] = self.landmark[e, chosen]

    def reset(self, e: int, i: int) -> None:
        if i == 1:
            draw = uniform2(self, e, i, 0)
            self.pos[e, i] = direction(math.tau * draw[0]) * (START * draw[1] ** 0.5)

    def is_at(self, e: int, point: vec2) -> bool:
        return norm(point - self.pos[e, 1]) < self.landmark_radius

    def update_env(self, e: int) -> None:
        last = norm(self.goal[e] - self.before.pos[e, 1])
        self.progress[e] = last - norm(self.goal[e] - self.pos[e, 1])
        reached = 0
        for k in unrolled(self.n_landmarks):
            reached += int(self.is_at(e, self.landmark[e, k]))
        self.astray[e] = reached > int(self.success(e))

    def success(self, e: int) -> bool:
        return self.is_at(e, self.goal[e])

    def terminated(self, e: int, success: bool) -> bool:
        return success or self.astray[e]

    def reward(self, e: int, i: int) -> real:
        return self.progress[e] + self.success_bonus * real(self.succeeded[e])

    def observe_speaker(self, e: int, i: int) -> Any:
        return [real(self.chosen[e] == k) for k in range(self.n_landmarks)]

    def observe_listener(self, e: int, i: int) -> Any:
        offsets = [self.landmark[e, k] - self.pos[e, i] for k in range(self.n_landmarks)]
        return [offsets, heard(self, e, i, 0)]
