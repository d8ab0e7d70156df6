"""A thread pool for work that releases the GIL.

Numba's own ``parallel=True`` aborts when called from several threads or after a fork.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

from lossmith.errors import InputError

T = TypeVar("T")


def thread_count() -> int:
    """The CPUs that this process may use, or fewer if the environment asks."""
    limits = [_usable_cpus(frozenset(getattr(os, "sched_getaffinity", lambda _: ())(0)))]
    for variable in ("LOSSMITH_NUM_THREADS", "OMP_NUM_THREADS"):
        text = os.environ.get(variable, "").partition(",")[0].strip()  # OpenMP allows a list
        if text.isdecimal() and int(text) > 0:
            limits.append(int(text))
        elif text and variable == "LOSSMITH_NUM_THREADS":
            raise InputError(f"{variable} must be a whole number of 1 or more, not {text!r}.")
    return min(limits)


def run_all(work: Callable[[T], object], tasks: Iterable[T]) -> None:
    """Call `work` on every task, in this thread and as many others as are allowed."""
    queue = deque(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    task = queue.popleft()
                except IndexError:
                    return
                work(task)
        finally:
            queue.clear()  # after an error or Ctrl-C, the other threads stop too

    helpers = []
    with suppress(RuntimeError):  # no thread can start while the interpreter shuts down
        for _ in range(min(thread_count(), len(queue)) - 1):
            helpers.append(_pool(os.getpid()).submit(drain))
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _usable_cpus(affinity: frozenset[int]) -> int:
    """Counted anew when the affinity changes. A container's CPU quota counts too."""
    import joblib

    return int(joblib.cpu_count())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="lossmith")
