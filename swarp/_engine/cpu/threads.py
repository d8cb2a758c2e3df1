"""Runs a fused kernel's env ranges on torch's own threads.

Torch's OpenMP workers spin for a while after each operation. Threads of our own would have to
fight them for the cores, so the ranges go to those same workers.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import warp as wp

from swarp._compiler.memory import Entry
from swarp._compiler.module import Module
from swarp._compiler.warp_internals import bound_entry_point, entry_point
from swarp._core import torch_internals
from swarp._engine.cpu.transpose import WIDTH

MAX_ENTRIES = 1536


class Job(ctypes.Structure):
    """A launch to be shared out: worker k takes the k-th range of envs and its own scratch.

    It runs `steps` times, for a `chunk` of envs after another so that their state stays in cache.
    After each step, every entry of the table moves on by its entry in `strides`.
    """

    _fields_ = [
        (name, ctypes.c_uint64)
        for name in (
            *("entry", "bounds", "table", "n_entries", "scratch_stride", "workers", "threads"),
            *("steps", "strides", "chunk"),
            *("parallel", "thread_num", "num_threads", "only"),
        )
    ]


_SHARE_OUT = f"""
#if !defined(__CUDA_ARCH__)
struct Job {{ wp::uint64 {", ".join(name for name, *_ in Job._fields_)}; }};
void (*work)(void*) = [](void* data) {{
    const Job& job = *(Job*)data;
    wp::uint64 k = job.parallel ? ((unsigned (*)())job.thread_num)() : job.only;
    wp::uint64 stride = job.parallel ? ((unsigned (*)())job.num_threads)() : job.workers;
    for (; k < job.workers; k += stride) {{
        const wp::uint64 *table = (wp::uint64*)job.table, *strides = (wp::uint64*)job.strides;
        const wp::uint64 n = table[{Entry.N_ENVS:d}];
        const wp::uint64 round = n >= {WIDTH * 4} * job.workers ? {WIDTH} : 1;  // whole vectors
        const wp::uint64 last = k + 1 < job.workers ? n * (k + 1) / job.workers / round * round : n;
        wp::uint64 first = n * k / job.workers / round * round;
        for (; first < last; first += job.chunk)
            for (wp::uint64 step = 0; step < job.steps; ++step) {{
                wp::uint64 t[{MAX_ENTRIES}];
                for (wp::uint64 s = 0; s < job.n_entries; ++s)
                    t[s] = table[s] + (step ? step * strides[s] : 0);
                t[{Entry.FIRST:d}] = first;
                t[{Entry.LAST:d}] = first + job.chunk < last ? first + job.chunk : last;
                t[{Entry.SCRATCH:d}] += k * job.scratch_stride;
                t[{Entry.SCRATCH_GRAD:d}] += k * job.scratch_stride;
                ((void (*)(void*, void*))job.entry)((void*)job.bounds, t);
            }}
    }}
}};
Job job = *(Job*)&words;
typedef void (*Parallel)(void (*)(void*), void*, unsigned, unsigned);
if (job.parallel) ((Parallel)job.parallel)(work, &job, job.threads, 0);
else work(&job);
#endif
"""

_SOURCE = f"""
import warp as wp

Words = wp.types.vector({len(Job._fields_)}, wp.uint64)

@wp.func_native({_SHARE_OUT!r})
def share_out(words: Words): ...

@wp.kernel
def run_job(words: Words):
    share_out(words)
"""


def address(function: Any) -> int:
    """The address of a ctypes function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def job_of(launch: wp.Launch, words: Any, **fields: int) -> Job:
    """A job that runs a CPU launch of one thread once, on the table `words`."""
    entry, bounds = entry_point(launch)
    return Job(
        entry=entry,
        bounds=bounds,
        table=ctypes.addressof(words),
        n_entries=len(words),
        steps=1,
        **fields,
    )


@functools.cache
def _launcher() -> tuple[Callable[[Any], None], Any]:
    module = Module(_SOURCE, {})
    launch = module.launch("run_job", 1, "cpu", [module.names["Words"]()])
    return bound_entry_point(launch), launch


@functools.cache
def _openmp() -> tuple[int, ...]:
    """The entry points of torch's OpenMP runtime, if it has the GNU ones."""
    library = torch_internals.library()
    names = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")
    found = all(hasattr(library, name) for name in names)
    return tuple(address(getattr(library, name)) for name in names) if found else ()


class _Process:
    forked = False  # OpenMP's threads do not survive a fork, and asking for them would hang

    @classmethod
    def after_fork(cls) -> None:
        cls.forked = True
        torch.set_num_threads(1)  # or its first large operation would hang
        _pool.cache_clear()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="swarp")


@functools.cache
def survive_forks() -> None:
    """From now on, keep forked children off OpenMP's threads. Importing swarp alone must not."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_Process.after_fork)


def run(job: Job) -> None:
    """Run every range of `job`, and wait for them all."""
    launch, _ = _launcher()
    if job.workers > 1 and (openmp := _openmp()) and not _Process.forked:
        job.parallel, job.thread_num, job.num_threads = openmp
        launch(ctypes.byref(job))
        return
    jobs = [Job.from_buffer_copy(job) for _ in range(job.workers)]
    for k, each in enumerate(jobs):
        each.parallel, each.only = 0, k
    others = [_pool().submit(launch, ctypes.byref(each)) for each in jobs[1:]]
    try:
        launch(ctypes.byref(jobs[0]))
    finally:
        for other in others:
            other.result()
