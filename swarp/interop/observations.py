"""Splits a group's flat observation into the parts that its `observe` hook names."""

from __future__ import annotations

from torch import Tensor

from swarp.environment import Environment


def named_parts(env: Environment) -> dict[str, dict[str, slice]]:
    """Where each name lies in one frame, for each acting group that names its observation."""
    frames, result = env.settings.frame_stack, {}
    for (group, members), slices in zip(
        env.groups.items(), env.runtime.backend.obs_slices, strict=True
    ):
        frame = range(env.obs_dim // frames)
        outermost = (name for name in slices if name.rpartition(".")[0] not in slices)
        places = {name: frame[slices[name]] for name in outermost}
        if not (members.agents and places):
            continue
        if sum(map(len, places.values())) != members.obs_dim // frames:
            raise ValueError(
                f"named_observations would lose numbers of {group!r} that have no name, such as "
                f"those that `torch_observe` changes or adds: only {list(places)} are named"
            )
        result[group] = {name: slice(at.start, at.stop) for name, at in places.items()}
    if not result:
        raise ValueError("named_observations needs a scenario whose `observe` returns a dict")
    return result


def split(obs: Tensor, parts: dict[str, slice], frames: int) -> dict[str, Tensor]:
    """Each part of a group's observation, with its frames joined oldest first."""
    by_frame = obs.unflatten(-1, (frames, -1))
    return {name: by_frame[..., part].flatten(-2).contiguous() for name, part in parts.items()}
