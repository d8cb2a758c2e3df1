"""Learn to reach any goal of a maze by contrastive RL, with no reward at all.

The critic learns to tell where an action leads later in its episode from where other episodes go.
The actor picks the action that makes its goal likeliest.
"""

import time

import torch
import tyro
from torch import Tensor, nn

from swarp.goals import GoalEnv

STEPS = 80  # in an episode, of four frames each
HORIZON = 40  # the most steps to a future that the critic learns
KEPT = 8192  # episodes in the replay buffer


def network(inputs: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU()
    with torch.no_grad():
        hidden[0].weight *= 5  # a wall is thin beside the range of the inputs
    return nn.Sequential(*hidden, nn.Linear(128, outputs))


def play(env: GoalEnv, actor: nn.Module, explore: bool) -> tuple[Tensor, Tensor, float]:
    """An episode of each env: its places and actions, and the share that reached their goals."""
    obs, places, actions, reached = env.reset(), [], [], 0.0
    with torch.no_grad():
        for t in range(STEPS):
            if explore and t % 12 == 11:  # a tour of near goals also joins far places
                obs = env.set_goal(obs["desired_goal"].roll(1, 0))
            places.append(obs["achieved_goal"])
            action = actor(torch.cat([obs["achieved_goal"], obs["desired_goal"]], -1)).tanh()
            actions.append(action.uniform_(-1, 1) if explore and t % 2 == 0 else action)
            obs, there, *_ = env.step(action)
            reached = reached + there
    places.append(obs["achieved_goal"])
    return torch.cat(places, 1), torch.cat(actions, 1), float((reached > 0).float().mean())


def main(
    layout: str = "u",
    rounds: int = 200,
    target: float = 0.95,
    seed: int = 0,
    device: str | None = None,
) -> float:
    """Returns the share of held-out episodes, between far cells, that reach their goals.

    Args:
        layout: u, big, hardest or a map's file.
        rounds: the most, each of 128 episodes and 100 updates.
        target: the share at which to stop.
    """
    torch.manual_seed(seed)
    common = {"map": layout, "n_agents": 1, "seed": seed, "device": device}
    common |= {"end_on_success": False, "frame_skip": 4, "max_steps": 4 * STEPS}
    env = GoalEnv("maze", n_envs=128, tasks="random", **common)
    judge, held_out = (
        GoalEnv("maze", n_envs=1024, tasks="far", env_offset=k << 20, **common) for k in (1, 2)
    )
    with env.env.device:
        # A point's position is all of its state, so it is also its achieved goal.
        actor, future, goal = network(4, 2), network(4, 32), network(2, 32)
        places, actions = torch.zeros(0, STEPS + 1, 2), torch.zeros(0, STEPS, 2)
    acting = torch.optim.Adam(actor.parameters(), 1e-3, fused=True)
    judging = torch.optim.Adam([*future.parameters(), *goal.parameters()], 1e-3, fused=True)

    start = time.perf_counter()
    for turn in range(1, rounds + 1):
        new = play(env, actor, explore=True)
        places, actions = torch.cat([places, new[0]])[-KEPT:], torch.cat([actions, new[1]])[-KEPT:]
        for _ in range(100):
            with env.env.device:
                # Only the random actions: the actor's own would give away where it was sent.
                episode, t = (
                    torch.randint(len(actions), (256,)),
                    2 * torch.randint(STEPS // 2, (256,)),
                )
                # Near futures teach what an action does, and far ones how places lie.
                later = (t + (HORIZON ** torch.rand(256)).long()).clamp_max(STEPS)
                labels = torch.arange(256)
            here, reached = places[episode, t], places[episode, later]
            logits = -torch.cdist(future(torch.cat([here, actions[episode, t]], 1)), goal(reached))
            judging.zero_grad()
            nn.functional.cross_entropy(logits, labels).backward()
            judging.step()

            # Half the goals come from other episodes, so that far ones are learned too.
            wanted = torch.cat([reached[:128], reached[128:].roll(1, 0)])
            mean = actor(torch.cat([here, wanted], 1))
            chosen = torch.tanh(mean + 0.3 * torch.randn_like(mean))
            distance = (future(torch.cat([here, chosen], 1)) - goal(wanted).detach()).norm(dim=1)
            acting.zero_grad()
            (distance.mean() + 0.01 * mean.square().mean()).backward(
                inputs=list(actor.parameters())
            )
            acting.step()
        if turn % 5 == 0:
            share = play(judge, actor, explore=False)[2]
            print(f"{time.perf_counter() - start:4.0f} s: {share:.3f} of far goals")
            if share >= target:
                break
    share = play(held_out, actor, explore=False)[2]
    print(f"held out: {share:.3f} of far goals, after {turn * 128 * STEPS:,} env-steps")
    return share


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
