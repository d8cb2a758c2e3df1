"""Push a box to a position and an angle, by gradient descent through the simulator."""

import torch

import swarp
from swarp import Body, Box, Holonomic, WorldConfig, vec2

GOAL, GOAL_ANGLE, STEPS = (0.45, 0.2), 0.6, 30


class Push(swarp.Scenario):
    """Two agents start behind a box."""

    n_agents: int = 2

    def world(self) -> WorldConfig:
        box = Body(shapes=[Box(size=(0.3, 0.3))], table_friction=0.3)
        return WorldConfig(agents=[Holonomic(control="servo")] * self.n_agents, bodies=[box])

    def reset(self, e: int, i: int) -> None:
        self.pos[e, i] = vec2(-0.21, -0.08) if i == 0 else vec2(-0.21, 0.08)


def miss(env: swarp.Environment, plan: torch.Tensor) -> torch.Tensor:
    """Play `plan` from the start. Returns how far off the box's x, y and angle end."""
    env.reset()
    for actions in plan:
        env.step(actions)
    pose = torch.cat([env.state.body_pos[0, 0], env.state.body_angle[0]])
    return pose - pose.new_tensor([*GOAL, GOAL_ANGLE])


def main(iterations: int = 200) -> torch.Tensor:
    env = swarp.make(Push, seed=0)
    # Start by pushing: a plan that never touches the box has no gradient.
    ahead = torch.tensor([0.3, 0.0], device=env.device)
    plan = ahead.repeat(STEPS, 1, env.n_agents, 1).requires_grad_()
    optimizer = torch.optim.Adam([plan], lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)
    for iteration in range(iterations):
        error = miss(env, plan)
        optimizer.zero_grad()
        (error[:2].square().sum() + 0.1 * error[2].square()).backward()
        optimizer.step()
        schedule.step()
        if iteration % 20 == 0 or iteration == iterations - 1:
            print(f"{iteration:4}: off by {error[:2].norm():.4f} m and {error[2].abs():.4f} rad")
    return miss(env, plan.detach())


if __name__ == "__main__":
    main()
