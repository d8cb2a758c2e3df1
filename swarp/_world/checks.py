"""What the options of a `WorldConfig` must obey together."""

from __future__ import annotations

from typing import Any

from swarp._world.groups import MAX_GROUPS
from swarp._world.joints import Revolute
from swarp._world.models import Stationary
from swarp._world.soft import SoftBody

MAX_SHAPES = 10_000
MAX_DELAY_STEPS = 64


def check_world(world: Any) -> None:
    """Raise ValueError if a world's options contradict each other."""
    _check_contents(world)
    _check_groups(world)
    _check_discrete_actions(world)
    _check_law(world)


def _check_contents(world: Any) -> None:
    radius = max(agent.radius for agent in world.agents)
    if radius >= min(world.arena):
        raise ValueError(f"an agent of radius {radius} does not fit half_extent={world.arena}")
    if world.dims == 3 and 2 * radius >= world.height:
        raise ValueError(f"an agent of radius {radius} does not fit height={world.height}")
    if world.n_solids > MAX_SHAPES:
        raise ValueError(f"a world has at most {MAX_SHAPES} shapes, got {world.n_solids}")
    reach = max(agent.radius + agent.max_speed * world.h for agent in world.agents)
    if world.wall_grid and reach > world.wall_grid.cell:
        raise ValueError(
            f"an agent's radius and one substep's travel come to {reach:g}, over a cell of "
            f"{world.wall_grid.cell}: use larger cells or more substeps"
        )
    if world.dims == 3 and (world.joints or world.planar_gravity or world.has_shaped_agents):
        raise ValueError(
            "joints, planar_gravity and agents' shapes need a world without flying agents"
        )
    for mover in world.linkage.movers:
        if mover < world.n_agents and not world.agents[mover].max_speed:
            raise ValueError(f"agent {mover} never moves: anchor its joint in the world")
    if world.wall_grid and not all(world.walled):
        raise ValueError("a wall grid needs the arena's walls around it")
    if world.delay_steps > MAX_DELAY_STEPS:
        raise ValueError(f"a command_delay is at most {MAX_DELAY_STEPS} steps' substeps")


def _check_discrete_actions(world: Any) -> None:
    if not world.discrete_actions:
        return
    if len(world.discrete_actions) != len(world.spans):
        raise ValueError(f"discrete_actions needs one entry for each of {world.group_names}")
    for name, span, own in zip(world.group_names, world.spans, world.discrete_actions, strict=True):
        width = min(world.slots[span[0] : span[1]], default=None)
        slots = [k for choice in own for k in range(choice.slot, choice.stop)]
        if width and not (slots and max(slots) < width and len(set(slots)) == len(slots)):
            raise ValueError(
                f"the choices of {name!r} must set some of its {width} slots, and none twice: "
                f"they set {slots}"
            )


def _check_groups(world: Any) -> None:
    names = world.group_names
    if len(set(names)) != len(names) or len(names) > MAX_GROUPS:
        raise ValueError(f"groups need names of their own, {MAX_GROUPS} at most: got {names}")
    if world.spans[-1][2] != world.n_agents:
        raise ValueError(f"the groups have {world.spans[-1][2]} agents, not {world.n_agents}")
    if world.channel and not any(world.speaking):
        raise ValueError("the world has a channel, and no group that speaks")
    for name, (first, scripted, _) in zip(names, world.spans, strict=True):
        if first < scripted and not any(world.slots[first:scripted]):
            raise ValueError(f"the group {name!r} can neither move nor speak")
    if not any(world.slots):
        raise ValueError("every agent is scripted: leave one to take actions")


def _check_law(world: Any) -> None:
    """The world must have nothing that its contact law cannot move."""
    if not world.soft:
        needing = {
            "a Frame": world.has_frames,
            "a SoftBody": any(isinstance(body, SoftBody) for body in world.bodies),
            "a body with no area": any(body.area == 0 for body in world.bodies),
        }
        for what, found in needing.items():
            if found:
                raise ValueError(f"{what} needs soft contacts: give the world soft=Soft()")
        return
    anchors = [anchor for joint in world.joints for anchor in (joint.a, joint.b)]
    lacking = {
        "flying agents": world.dims == 3,
        "agents' shapes": world.has_shaped_agents,
        "a model without inertia": any(
            "vel" not in model.state and not isinstance(model, Stationary) for model in world.kinds
        ),
        "a wall grid": world.wall_grid,
        "friction between things": any(each.friction for each in (*world.agents, *world.bodies)),
        "restitution": world.bounces,
        "contact_forces": world.contact_forces,
        "a scripted body": any(world.scripted),
        "a joint other than Revolute": not all(isinstance(j, Revolute) for j in world.joints),
        "an anchor off an agent's centre": any(a.agent is not None and any(a.at) for a in anchors),
        "a Frame among other shapes with corners": world.has_frames and world.corners_meet,
    }
    for what, found in lacking.items():
        if found:
            raise ValueError(f"soft contacts do not support {what}")
