"""Time JaxMARL's MPE `simple_spread` with continuous actions and one landmark for each agent.

- Observation: 6 A numbers for A agents: own velocity and position, the offset of every landmark
  and of every other agent, and the others' messages, which are zero.
- Contacts: a softplus penalty spring of stiffness 100, evaluated for all pairs of the 2 A entities
  and masked to agents.
- Integration: force control from 5 action numbers, explicit Euler, dt 0.1, one substep.
- Reward: half a collision count, half the summed distance from each landmark to its nearest agent.
  Landmarks are not assigned, and only the time limit ends an episode.
- Resets: uniform in [-1, 1]^2, with no check for overlap, for the whole batch once an episode.
  The worker calls `step_env`, which skips the reset that `step` computes every time.
"""

import jax

from .harness import EPISODE_STEPS, make_parser, report
from .jax_rollout import Task, measure, select_device


def make_task(n_agents: int) -> Task:
    from jaxmarl import make

    env = make(
        "MPE_simple_spread_v3",
        num_agents=n_agents,
        num_landmarks=n_agents,
        action_type="Continuous",
        max_steps=EPISODE_STEPS,
    )

    def sample_actions(key: jax.Array) -> dict[str, jax.Array]:
        return dict(zip(env.agents, jax.random.uniform(key, (n_agents, 5)), strict=True))

    return Task(env.reset, env.step_env, sample_actions)


def main() -> None:
    args = make_parser(__doc__).parse_args()
    select_device(args)
    report("jaxmarl", args, scenario="simple_spread", **measure(make_task(args.agents), args))


if __name__ == "__main__":
    main()
