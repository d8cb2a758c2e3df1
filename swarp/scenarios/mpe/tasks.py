"""MPE's nine tasks. In each, `p` and `v` are the observing agent's position and velocity."""

from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, only, real
from swarp import device as d
from swarp.scenarios import _particles as shared
from swarp.scenarios._particles import MOST
from swarp.scenarios.mpe.base import FullSight, Mpe


class Simple(Mpe):
    """One agent goes to one landmark.

    Observation: v, and the offset to the landmark. Reward: minus their squared distance.
    """

    n_markers: ClassVar[int] = 1

    def check(self) -> None:
        self.team_is(1)

    def world(self) -> sw.WorldConfig:
        return self.stage([self.disc(solid=False)])

    def reward(self, e: int, i: int) -> real:
        offset = self.landmark[e, 0] - self.pos[e, i]
        return -(offset @ offset)

    def observe(self, e: int, i: int) -> Any:
        return {"vel": self.vel[e, i], "landmarks": self.to_landmarks(e, i)}


class SimpleSpread(FullSight, shared.Spread):
    """`N` agents cover as many landmarks without touching.

    Observation: v, p, the offsets to the landmarks and to the others, and two zeros for each other.

    Reward: `local_ratio` times -1 for each agent that it touches, plus the rest of 1 times minus
    the sum over landmarks of the nearest agent's distance.
    """

    N: int = bounded(3, least=1, most=MOST)
    local_ratio: float = bounded(0.5, least=0.0, most=1.0)
    curriculum: bool = only(False)
    terminate_on_success: bool = only(False)

    _uncovered: sw.EnvInfo[real]

    def check(self) -> None:
        self.team_is(self.N)

    def update_env(self, e: int) -> None:
        self._uncovered[e] = self.uncovered(e)

    def reward(self, e: int, i: int) -> real:
        team = (1.0 - self.local_ratio) * self._uncovered[e]
        return -team - self.local_ratio * self.touching(e, i)

    def observe(self, e: int, i: int) -> Any:
        return {
            "vel": self.vel[e, i],
            "pos": self.pos[e, i],
            "landmarks": self.to_landmarks(e, i),
            "others": self.to_others(e, i),
            "heard": [0.0] * (2 * self.N - 2),
        }


class SimpleTag(FullSight, shared.Tag):
    """Slow hunters, the group "adversary", chase fast prey, the group "agent", among obstacles.

    Observation: v, p, the offsets to the obstacles and to the others, and the other prey's
    velocities.

    Reward: every hunter gets 10 for each hunter and prey that touch. A prey pays 10 for each hunter
    on it, and more the further it is beyond ±0.9.
    """

    num_good: int = bounded(1, least=1, most=MOST)
    num_adversaries: int = bounded(3, least=1, most=MOST)
    num_obstacles: int = bounded(2, least=0, most=MOST)
    curriculum: bool = only(False)
    terminate_on_success: bool = only(False)

    @property
    def n_solid(self) -> int:
        return self.num_obstacles

    def check(self) -> None:
        self.team_is(self.num_adversaries + self.num_good)

    def world(self) -> sw.WorldConfig:
        return self.stage(self.cast(0.05), **self.contents())

    def reward_adversary(self, e: int, i: int) -> real:
        return 10.0 * self.catches(e)

    def reward_agent(self, e: int, i: int) -> real:
        return -10.0 * self.hunters_on(e, i) - self.edge_cost(e, i)


class SimpleAdversary(FullSight, shared.Adversary):
    """`N` agents cover a goal among `N` landmarks, while hiding from an adversary which it is.

    Observation: the offsets to the landmarks and to the others. The group "agent" first sees the
    offset to the goal.

    Reward: the adversary gets minus its distance to the goal. The agents get that distance less the
    nearest agent's.
    """

    n_adversaries: ClassVar[int] = 1

    N: int = bounded(2, least=1, most=MOST)

    def check(self) -> None:
        self.team_is(self.N + 1)


class SimplePush(FullSight, shared.Push):
    """An agent goes to its goal, from which an adversary that does not know it pushes it away.

    Observation: the adversary's is v and the offsets to the landmarks and to the agent. The agent
    also sees the offset to the goal, and colours that say which landmark it is.

    Reward: the agent gets minus its distance to the goal, and the adversary that distance less its
    own.
    """


class SimpleReference(Mpe, shared.Reference):
    """Each of two agents knows the other's goal, and has ten symbols to tell it.

    Observation: v, the offsets to the landmarks, the colour of the other's goal, and its message.

    Reward: minus the other's distance to its goal times `local_ratio`, and minus the mean of both
    distances times the rest of 1.
    """

    local_ratio: float = bounded(0.5, least=0.0, most=1.0)

    def reward(self, e: int, i: int) -> real:
        own, other = self.astray(e, i), self.astray(e, 1 - i)
        return -self.local_ratio * own - (1.0 - self.local_ratio) * 0.5 * (own + other)


class SimpleSpeakerListener(Mpe, shared.SpeakerListener):
    """A speaker that cannot move tells a listener which of three landmarks is the goal.

    Observation: the speaker's is the goal's colour. The listener's is v, the offsets to the
    landmarks, and the message.

    Reward, for both: minus the listener's squared distance to the goal.
    """

    def reward(self, e: int, i: int) -> real:
        offset = self.to_goal(e, 1)
        return -(offset @ offset)


class SimpleCrypto(Mpe, shared.Crypto):
    """Alice sends Bob one of two secrets under a shared key, while Eve listens.

    Observation: Eve's is Alice's message, Bob's the key and that message, and Alice's the secret
    and the key.

    Reward: Eve gets minus the squared distance from her message to the secret. Bob and Alice get
    that squared distance less Bob's.
    """

    dim_c: ClassVar[int] = 4

    def reset_env(self, e: int) -> None:
        self.secret[e, d.uniform_int(self, e, 2)] = 1.0
        self.key[e, d.uniform_int(self, e, 2)] = 1.0


class SimpleWorldComm(FullSight, shared.WorldComm):
    """Hunters, whose leader sees all and speaks, chase prey that seek food and hide in forests.

    Observation: v, p, the offsets to the landmarks and to the others, the other prey's velocities,
    and 1 or -1 for being in each forest. Hunters also hear the leader. The others are zeros unless
    they share a forest with the observer, or neither is in any.

    Reward: a hunter gets 5 for each hunter and prey that touch, less 0.1 times its distance to the
    nearest prey. A prey gets 2 for each food that it touches. It pays 5 for each hunter on it,
    0.05 times its distance to food, and more the further it is beyond ±0.9.
    """

    leader: ClassVar[str] = "leadadversary"

    num_good: int = bounded(2, least=1, most=MOST)
    num_adversaries: int = bounded(4, least=2, most=MOST)
    num_obstacles: int = bounded(1, least=0, most=MOST)
    num_food: int = bounded(2, least=1, most=MOST)
    num_forests: int = bounded(2, least=1, most=30)

    forests: sw.Summary[int] = sw.sized("n_agents")  # a bit for each that the agent is in

    @property
    def n_solid(self) -> int:
        return self.num_obstacles

    def check(self) -> None:
        self.team_is(self.num_adversaries + self.num_good)

    def world(self) -> sw.WorldConfig:
        return self.stage(self.cast(0.045), **self.contents())

    def is_in_forest(self, e: int, i: int, k: int) -> bool:
        return self.to_marker(e, i, self.num_food + k) < self.radius[e, i] + 0.3

    def summarize(self, e: int) -> None:
        for i in range(self.n_agents):
            bits = [self.is_in_forest(e, i, k) << k for k in range(self.num_forests)]
            self.forests[e, i] = sum(bits)

    def sees(self, e: int, i: int, j: int) -> bool:
        mine, theirs = self.forests[e, i], self.forests[e, j]
        return i == 0 or mine & theirs != 0 or mine | theirs == 0

    def reward(self, e: int, i: int) -> real:
        return 5.0 * self.catches(e) - 0.1 * self.to_prey(e, i)

    def reward_agent(self, e: int, i: int) -> real:
        return self.foraging(e, i) - 2.0 * self.edge_cost(e, i)

    def sighted(self, e: int, i: int) -> Any:
        offsets = [(self.pos[e, j] - self.pos[e, i]) * self.sees(e, i, j) for j in self.others(i)]
        return self.view(e, i) | {"others": offsets}

    def prey_vel(self, e: int, i: int, hunting: Any) -> Any:
        prey = self.prey_for(i, hunting)
        return {"prey_vel": [self.vel[e, j] * self.sees(e, i, j) for j in prey]}

    def in_forests(self, e: int, i: int) -> Any:
        bits = [self.forests[e, i] >> k & 1 for k in range(self.num_forests)]
        return {"in_forest": [2.0 * bit - 1.0 for bit in bits]}

    def observe(self, e: int, i: int) -> Any:
        return self.observe_adversary(e, i)

    def observe_adversary(self, e: int, i: int) -> Any:
        seen = self.sighted(e, i) | self.prey_vel(e, i, True) | self.in_forests(e, i)
        return seen | {"heard": self.message[e, 0]}

    def observe_agent(self, e: int, i: int) -> Any:
        return self.sighted(e, i) | self.in_forests(e, i) | self.prey_vel(e, i, False)
