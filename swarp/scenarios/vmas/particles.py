"""VMAS's particle tasks. They have MPE's things, and VMAS's physics, actions and 100 steps.

Where VMAS draws a goal once for its whole batch, each env here draws its own at every reset.
"""

from typing import Any, ClassVar

import swarp as sw
from swarp import bounded, only, real
from swarp import device as d
from swarp.scenarios import _particles as shared
from swarp.scenarios._particles import MOST
from swarp.scenarios.vmas.base import Vmas


class SimpleSpread(shared.Spread, Vmas):
    """Agents cover as many landmarks without touching.

    Observation: position, velocity, and the offsets to the landmarks and, with `obs_agents`, to the
    others.

    Reward, for all: minus `n_agents` times the sum over landmarks of the nearest agent's distance,
    and -2 for each pair that overlaps.
    """

    n_agents: int = bounded(3, least=1, most=MOST)
    obs_agents: bool = True

    _cost: sw.EnvInfo[real]

    def update_env(self, e: int) -> None:
        touches = sum(self.touching(e, i) for i in range(self.n_agents))
        self._cost[e] = self.n_agents * self.uncovered(e) + touches

    def reward(self, e: int, i: int) -> real:
        return -self._cost[e]

    def observe(self, e: int, i: int) -> Any:
        others = {"others": self.to_others(e, i)} if self.obs_agents else {}
        return self.own(e, i) | {"landmarks": self.to_landmarks(e, i)} | others


class SimpleTag(shared.Tag, Vmas):
    """Slow hunters, the group "adversary", chase fast prey, the group "agent", within ±`bound`.

    Observation: velocity, position, the offsets to the obstacles and to the others, and the other
    prey's velocities.

    Reward: a hunter gets 10 for each prey that it touches, and a prey pays 10 for each hunter on
    it. A side that shares gets its sum. Shaping adds 0.1 times a prey's distances to the hunters,
    or takes 0.1 times a hunter's distance to the nearest prey.
    """

    num_good_agents: int = bounded(1, least=1, most=MOST)
    num_adversaries: int = bounded(3, least=1, most=MOST)
    num_landmarks: int = bounded(2, least=0, most=MOST)
    shape_agent_rew: bool = False
    shape_adversary_rew: bool = False
    agents_share_rew: bool = False
    adversaries_share_rew: bool = True
    observe_same_team: bool = only(True)
    observe_pos: bool = only(True)
    observe_vel: bool = only(True)
    bound: float = bounded(1.0, above=0.1)
    respawn_at_catch: bool = only(False)

    @property
    def n_solid(self) -> int:
        return self.num_landmarks

    @property
    def spawn(self) -> float:
        return self.bound - 0.1

    def check(self) -> None:
        self.team_is(self.num_adversaries + self.num_good_agents)

    def world(self) -> sw.WorldConfig:
        physics = {"bounds": self.bound, "substeps": 10, "law": {"stiffness": 500.0}}
        return self.stage(self.cast(0.05), **physics, **self.contents())

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = d.uniform_box(self, e, self.bound)

    def hunting(self, e: int, i: int) -> real:
        caught = sum(self.touch(e, i, j) for j in range(self.num_adversaries, self.n_agents))
        return 10.0 * caught - (0.1 * self.to_prey(e, i) if self.shape_adversary_rew else 0.0)

    def fleeing(self, e: int, i: int) -> real:
        lead = sum(self.apart(e, i, j) for j in range(self.num_adversaries))
        return (0.1 * lead if self.shape_agent_rew else 0.0) - 10.0 * self.hunters_on(e, i)

    def reward_adversary(self, e: int, i: int) -> real:
        if self.adversaries_share_rew:
            return sum(self.hunting(e, j) for j in range(self.num_adversaries))
        return self.hunting(e, i)

    def reward_agent(self, e: int, i: int) -> real:
        if self.agents_share_rew:
            return sum(self.fleeing(e, j) for j in range(self.num_adversaries, self.n_agents))
        return self.fleeing(e, i)


class SimpleAdversary(shared.Adversary, Vmas):
    """Agents cover a goal among the landmarks, while hiding from `n_adversaries` which it is.

    Observation: the offsets to the landmarks and to the others. The group "agent" first sees the
    offset to the goal. Each env draws its own goal, where VMAS draws one for the batch.

    Reward: an adversary gets minus its distance to the goal. The agents get the sum of those
    distances less the nearest agent's.
    """

    n_agents: int = bounded(3, least=2, most=MOST)
    n_adversaries: int = bounded(1, least=1)

    def check(self) -> None:
        if self.n_adversaries >= self.n_agents:
            raise ValueError(f"n_adversaries must be under n_agents={self.n_agents}")


class SimplePush(shared.Push, Vmas):
    """An agent goes to its goal, from which an adversary that does not know it pushes it away.

    Observation and reward: as in `mpe_simple_push`. Each env draws its own goal, where VMAS draws
    one for the batch.
    """


class SimpleReference(shared.Reference, Vmas):
    """Each of two agents knows the other's goal, and has ten symbols to tell it.

    Observation: as in `mpe_simple_reference`. Each env draws its own goals, where VMAS draws them
    for the batch.

    Reward, for both: minus the sum of their distances to their goals.
    """

    def reward(self, e: int, i: int) -> real:
        return -self.astray(e, 0) - self.astray(e, 1)


class SimpleSpeakerListener(shared.SpeakerListener, Vmas):
    """A speaker that cannot move tells a listener which of three landmarks is the goal.

    Observation: as in `mpe_simple_speaker_listener`. Each env draws its own goal, where VMAS draws
    one for the batch, so only here are the messages needed.

    Reward, for both: -2 times the listener's distance to the goal.
    """

    def reward(self, e: int, i: int) -> real:
        return -2.0 * d.norm(self.to_goal(e, 1))


class SimpleCrypto(shared.Crypto, Vmas):
    """Alice sends Bob a secret of `dim_c` random bits under a shared key, while Eve listens.

    Observation and reward: as in `mpe_simple_crypto`.
    """

    dim_c: int = bounded(4, least=1, most=64)

    def reset_env(self, e: int) -> None:
        for k in range(self.dim_c):
            self.secret[e, k] = d.uniform_int(self, e, 2)
            self.key[e, k] = d.uniform_int(self, e, 2)


class SimpleWorldComm(shared.WorldComm, Vmas):
    """Hunters, whose leader alone sees the others and speaks, chase prey that seek food.

    Observation: velocity, position, the offsets to the landmarks, each other agent's offset twice,
    each one's velocity twice, and -1 for each forest. Hunters also hear the leader. As in VMAS,
    only the leader's numbers about others are not 0, and it sees no hunter's velocity.

    Reward: a hunter gets 5 for each hunter and prey that touch. A prey gets 2 for each food that it
    touches, and pays 5 for each hunter on it and 0.05 times its distance to food.
    """

    leader: ClassVar[str] = "lead_adversary"

    num_good_agents: int = bounded(2, least=1, most=MOST)
    num_adversaries: int = bounded(4, least=2, most=MOST)
    num_landmarks: int = bounded(1, least=0, most=MOST)
    num_food: int = bounded(2, least=1, most=MOST)
    num_forests: int = only(2)

    @property
    def n_solid(self) -> int:
        return self.num_landmarks

    def check(self) -> None:
        self.team_is(self.num_adversaries + self.num_good_agents)

    def agent_name(self, group: str, k: int) -> str:
        return super().agent_name(group, k + (group == "adversary"))

    def world(self) -> sw.WorldConfig:
        return self.stage(self.cast(0.045), bounds=1.0, **self.contents())

    def reward(self, e: int, i: int) -> real:
        return 5.0 * self.catches(e)

    def reward_agent(self, e: int, i: int) -> real:
        return self.foraging(e, i)

    def sighted(self, e: int, i: int, offsets: Any, velocities: Any) -> Any:
        others = {"others": offsets, "others_vel": velocities}
        return self.view(e, i) | others | {"in_forest": (-1.0, -1.0)}

    def observe_lead_adversary(self, e: int, i: int) -> Any:
        others = range(1, self.n_agents)
        offsets = [[self.pos[e, j] - self.pos[e, i]] * 2 for j in others]
        velocities = [[self.vel[e, j] * (j >= self.num_adversaries)] * 2 for j in others]
        return self.sighted(e, i, offsets, velocities) | {"heard": self.message[e, 0]}

    def observe_adversary(self, e: int, i: int) -> Any:
        return self.observe_agent(e, i) | {"heard": self.message[e, 0]}

    def observe_agent(self, e: int, i: int) -> Any:
        unseen = [0.0] * (4 * self.n_agents - 4)
        return self.sighted(e, i, unseen, unseen)
