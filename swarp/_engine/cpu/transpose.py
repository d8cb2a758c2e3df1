"""A small team's tile, transposed: on the CPU each vector lane then plays one env.

Fields are copied from the caller's tensors into scratch whose last axis is the env, and what has
changed is copied back. Every load and store of a phase is then one whole register.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from swarp._compiler.memory import Entry, Memory, word
from swarp._core.fields import Field, Role
from swarp._engine.stages import Stage

WIDTH = 8
"""Envs in a vector. A tile is a multiple of it."""

MAX_ENTITIES = 32
"""A phase of more entities than this vectorises across them instead, so its fields stay put."""

PREAMBLE = """
template <typename T> struct Eight {
    typedef T V __attribute__((vector_size(8 * sizeof(T)), aligned(sizeof(T))));
    V r[8];
    __attribute__((always_inline)) Eight(const T* from, long stride) {
        V a[8], b[8];
        _Pragma("unroll") for (int k = 0; k < 8; ++k) r[k] = *(const V*)(from + k * stride);
        _Pragma("unroll") for (int k = 0; k < 8; k += 2) {
            a[k] = __builtin_shufflevector(r[k], r[k + 1], 0, 8, 1, 9, 4, 12, 5, 13);
            a[k + 1] = __builtin_shufflevector(r[k], r[k + 1], 2, 10, 3, 11, 6, 14, 7, 15);
        }
        _Pragma("unroll") for (int k = 0; k < 4; ++k) {
            const int n = k / 2 * 4 + k % 2, m = k * 2;
            b[m] = __builtin_shufflevector(a[n], a[n + 2], 0, 1, 8, 9, 4, 5, 12, 13);
            b[m + 1] = __builtin_shufflevector(a[n], a[n + 2], 2, 3, 10, 11, 6, 7, 14, 15);
        }
        _Pragma("unroll") for (int k = 0; k < 4; ++k) {
            r[k] = __builtin_shufflevector(b[k], b[k + 4], 0, 1, 2, 3, 8, 9, 10, 11);
            r[k + 4] = __builtin_shufflevector(b[k], b[k + 4], 4, 5, 6, 7, 12, 13, 14, 15);
        }
    }
    __attribute__((always_inline)) void put(T* to, long stride) {
        _Pragma("unroll") for (int k = 0; k < 8; ++k) *(V*)(to + k * stride) = r[k];
    }
};

// Rows of `Units` numbers, one an env, to and from columns of a tile.
template <typename T, int Units, int Tile> static __attribute__((noinline))
void load_tile(T* __restrict tile, const T* __restrict rows, int envs) {
    int e = 0;
    _Pragma("nounroll") for (; e + 8 <= envs; e += 8) {
        if (Units >= 8) {
            _Pragma("nounroll") for (int next = 0; next < Units; next += 8) {
                const int k = next + 8 > Units ? Units - 8 : next;
                Eight<T>(rows + e * Units + k, Units).put(tile + k * Tile + e, Tile);
            }
        } else {
            _Pragma("clang loop vectorize_width(8) unroll(disable)")
            for (long n = e; n < e + 8; ++n)
                _Pragma("unroll") for (int k = 0; k < Units % 8; ++k)
                    tile[k * Tile + n] = rows[n * Units + k];
        }
    }
    _Pragma("clang loop vectorize(disable) unroll(disable)") for (; e < envs; ++e)
        _Pragma("nounroll") for (int k = 0; k < Units; ++k)
            tile[k * Tile + e] = rows[e * Units + k];
}

template <typename T, int Units, int Tile> static __attribute__((noinline))
void store_env(const T* __restrict tile, T* __restrict rows, int e) {
    _Pragma("clang loop vectorize(disable) unroll_count(2)")
    for (int k = 0; k < Units; ++k) rows[e * Units + k] = tile[k * Tile + e];
}

template <typename T, int Units, int Tile> static __attribute__((noinline))
void store_tile(const T* __restrict tile, T* __restrict rows, int envs) {
    int e = 0;
    _Pragma("nounroll") for (; e + 8 <= envs; e += 8) {
        if (Units >= 8) {
            _Pragma("nounroll") for (int next = 0; next < Units; next += 8) {
                const int k = next + 8 > Units ? Units - 8 : next;
                Eight<T>(tile + k * Tile + e, Tile).put(rows + e * Units + k, Units);
            }
        } else {
            _Pragma("clang loop vectorize_width(8) unroll(disable)")
            for (long n = e; n < e + 8; ++n)
                _Pragma("unroll") for (int k = 0; k < Units % 8; ++k)
                    rows[n * Units + k] = tile[k * Tile + n];
        }
    }
    _Pragma("nounroll") for (; e < envs; ++e) store_env<T, Units, Tile>(tile, rows, e);
}
"""

_ENVS = f"(int)({word(Entry.LAST)} - {word(Entry.FIRST)})"


def is_across(stage: Stage) -> bool:
    """Whether a stage of a transposed tile runs for a vector of envs at once."""
    return (
        stage.simd
        and stage.n_entities <= MAX_ENTITIES
        and not (stage.env_mask or stage.entity_mask)
    )


def fields_to_transpose(fields: Mapping[str, Field], stages: Sequence[Stage]) -> set[str]:
    """The fields that vectorised stages use. One that has one number an env needs no transpose."""
    touched = {name for stage in filter(is_across, stages) for name in stage.loads | stage.stores}
    return {
        name
        for name in touched
        if (field := fields[name]).axes and not field.ragged
        if (max(field.shape[-1:], default=1) if field.role is Role.SCRATCH else field.count)
        <= MAX_ENTITIES
    }


class TileTransfers:
    """The C++ that moves the transposed fields of one plan, which finds the table at `t`."""

    def __init__(self, memory: Memory, fields: Mapping[str, Field]) -> None:
        self.memory, self.fields = memory, fields

    def _call(self, function: str, name: str, last: str, *, grad: bool = False) -> str:
        field, memory = self.fields[name], self.memory
        units = field.count * (field.width or 1)
        unit = {1: "char", 4: "float", 8: "double"}[field.nbytes(memory.real_size) // units]
        outside, inside = memory.entry(name, grad=grad), memory.scratch(name, grad=grad)
        rows = f"({unit}*){outside} + {word(Entry.FIRST)} * {units}"
        call = f"{function}<{unit}, {units}, {memory.tile}>(({unit}*)({inside}), {rows}, {last});"
        return f"if ({outside}) {call}"

    def _among(self, names: Iterable[str], outside: Iterable[str]) -> list[str]:
        return sorted(self.memory.transposed.intersection(names, outside))

    def load_tile(self, stages: Sequence[Stage]) -> str:
        touched = {name for stage in stages for name in stage.loads | stage.stores}
        given = [name for name in touched if self.fields[name].role is not Role.OUTPUT]
        lines = [
            self._call("load_tile", n, _ENVS) for n in self._among(given, self.memory.external)
        ]
        grads = self._among(touched, self.memory.differentiable)
        return "\n".join([*lines, *(self._call("load_tile", n, _ENVS, grad=True) for n in grads)])

    def store_tile(self, stages: Sequence[Stage]) -> str:
        """Copy back all that `stages` store. `final_obs` is a plain copy of the stored `obs`."""
        names = self._among((n for stage in stages for n in stage.stores), self.memory.external)
        lines = [self._call("store_tile", name, _ENVS) for name in names if name != "final_obs"]
        if "final_obs" in names:
            nbytes = self.fields["obs"].nbytes(self.memory.real_size)
            final, obs = map(self.memory.entry, ("final_obs", "obs"))
            ends = (f"(char*){entry} + {word(Entry.FIRST)} * {nbytes}" for entry in (final, obs))
            size = f"(wp::uint64){_ENVS} * {nbytes}"
            lines.append(f"if ({final} != {obs}) __builtin_memcpy({', '.join(ends)}, {size});")
        return "\n".join(lines)

    def store_restarted(self, stages: Sequence[Stage]) -> str:
        """Copy back what `stages` store, in the envs that restart."""
        names = self._among((n for stage in stages for n in stage.stores), self.memory.external)
        marks = f"(const char*)({self.memory.scratch('restart')})"
        body = "\n".join(self._call("store_env", name, "e") for name in names)
        return f"""for (int start = 0; start < {_ENVS}; start += 8) {{
    wp::uint64 marked;
    __builtin_memcpy(&marked, {marks} + start, 8);
    for (; marked; marked &= marked - 1) {{
        const int e = start + __builtin_ctzll(marked) / 8;
        if (e < {_ENVS}) {{ {body} }}
    }}
}}"""

    def prefetches(self, stages: Sequence[Stage]) -> list[Callable[[int], str]]:
        """Fetches of a tile's outputs and of the next tile's inputs, to spread over a few loops.

        Each takes its loop's number of entities, and gives C++ for the turn `i` at the env `base`.
        """
        memory, shares = self.memory, [dict[str, int]() for _ in range(4)]
        touched = {name for stage in stages for name in stage.loads | stage.stores}
        sizes = {
            n: self.fields[n].nbytes(memory.real_size)
            for n in self._among(touched, memory.external)
        }
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            min(shares, key=lambda share: sum(share.values()))[name] = sizes[name]

        def fetch(share: dict[str, int], entities: int) -> str:
            lines = []
            for name, nbytes in share.items():
                env = "base" if self.fields[name].role is Role.OUTPUT else f"base + {memory.tile}"
                each = -(-WIDTH * nbytes // entities)
                at = f"(char*){memory.entry(name)} + (long)({env}) * {nbytes} + i * {each}"
                lines += [f"__builtin_prefetch({at} + {k}, 0, 2);" for k in range(0, each, 64)]
            return " ".join(lines)

        return [functools.partial(fetch, share) for share in reversed(shares)]

    def store_gradients(self, stages: Sequence[Stage], loaded: set[str]) -> str:
        """Copy back the gradients, but for those that are only read: of fields never loaded."""
        touched = {name for stage in stages for name in stage.loads | stage.stores} & loaded
        names = self._among(touched, self.memory.differentiable)
        return "\n".join(self._call("store_tile", name, _ENVS, grad=True) for name in names)
