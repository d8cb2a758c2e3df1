"""Refuses a step once the env's action limits have outgrown the bounds that an adapter declared."""

from __future__ import annotations

from typing import Any

from swarp._core.torch_internals import version_of
from swarp.environment import Environment


class DeclaredLimits:
    """The action bounds at the time that an adapter was made.

    Policies and wrappers copy an adapter's bounds, so these cannot follow the env's. A lower limit
    does no harm, as the env clamps, but a higher one would be out of the policy's reach.
    """

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._versions: list[int] | None = None
        names = {name for model in env.world.kinds for name, _ in model.actions}
        env.global_state()  # runs any torch hooks, which shows what their resets set
        # Discrete actions are spread over the present limits. Those that resets draw always vary.
        watched = names - env.runtime.backend.drawn() if env.action_space.continuous else set()
        self._widest = {name: env.runtime.store.current(name).amax(0) for name in sorted(watched)}

    def check(self) -> None:
        """Raise if a limit is higher now. Only a limit that was written to is read."""
        store = self._env.runtime.store
        versions = [version_of(store.buffers[name]) for name in self._widest]
        if versions == self._versions:
            return
        for name, widest in self._widest.items():
            if (store.current(name) > widest).any():
                raise RuntimeError(
                    f"{name} is now above this adapter's action bounds. Make the adapter while "
                    f"{name} is at its highest, and lower it afterwards"
                )
        self._versions = versions

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the env has new tensors, whose versions start again."""
        return vars(self) | {"_versions": None}
