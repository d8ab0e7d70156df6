"""A thread pool for work that releases the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from queue import SimpleQueue
from typing import TypeVar

from lossmith.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_LIMITS: ContextVar[tuple[int, ...]] = ContextVar("limits", default=())


def fork_safe_lock() -> AbstractContextManager[bool]:
    """A fork waits for it, so that no child inherits the work that it guards in mid-step."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


_importing = fork_safe_lock()


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """Limit the work that this thread starts, as when it is one of a cluster's many tasks."""
    token = _LIMITS.set((*_LIMITS.get(), threads))
    try:
        yield
    finally:
        _LIMITS.reset(token)


def thread_count() -> int:
    """The CPUs that this process may use, or fewer if the environment asks."""
    limits = [_usable_cpus(frozenset(getattr(os, "sched_getaffinity", lambda _: ())(0)))]
    for variable in ("LOSSMITH_NUM_THREADS", "OMP_NUM_THREADS"):
        text = os.environ.get(variable, "").partition(",")[0].strip()  # OpenMP allows a list
        if text.isdecimal() and int(text) > 0:
            limits.append(int(text))
        elif text and variable == "LOSSMITH_NUM_THREADS":
            raise InputError(f"{variable} must be a whole number of 1 or more, not {text!r}.")
    return min([*limits, *_LIMITS.get()])


def run_shared(work: Callable[[], object], threads: int) -> None:
    """Run `work` here and in other threads at once. Each call takes tasks until none is left."""
    jobs = [_Job(work) for _ in range(threads - 1)]
    if jobs:
        _pool(os.getpid()).submit(jobs)
    try:
        work()
    finally:
        for job in jobs:
            job.close()


def run_all(work: Callable[[T], R], tasks: Sequence[T], threads: int) -> list[R]:
    """The result of `work` for each task, using up to so many threads."""
    results: dict[int, R] = {}
    waiting = iter(list(enumerate(tasks)))  # a list's iterator can be shared between threads

    def drain() -> None:
        for position, task in waiting:
            results[position] = work(task)

    run_shared(drain, min(threads, len(tasks), thread_count()) if threads > 1 else 1)
    return [results[position] for position in range(len(tasks))]


class _Job:
    """Leaner than a future, whose cost shows when a kernel has just emptied the cache."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work: Callable[[], object] | None = work
        self.busy = threading.Lock()
        self.error: Exception | None = None

    def run(self) -> None:
        with self.busy:
            try:
                if self.work:
                    self.work()
            except Exception as error:
                self.error = error

    def close(self) -> None:
        """Wait for the work if it has begun, and call it off if not."""
        with self.busy:
            self.work = None
        if self.error:
            raise self.error


class _Pool:
    def __init__(self) -> None:
        self.queue: SimpleQueue[_Job] = SimpleQueue()
        self.size = 0

    def submit(self, jobs: list[_Job]) -> None:
        with suppress(RuntimeError):  # where no thread can start, the caller does all the work
            while self.size < len(jobs):
                threading.Thread(target=self._serve, name="lossmith", daemon=True).start()
                self.size += 1
        for job in jobs[: self.size]:
            self.queue.put(job)

    def _serve(self) -> None:
        while True:
            self.queue.get().run()


@cache
def _usable_cpus(affinity: frozenset[int]) -> int:
    """Counted anew when the affinity changes. A container's CPU quota counts too."""
    with _importing:
        import joblib

        return int(joblib.cpu_count())


@cache
def _pool(process: int) -> _Pool:
    """One pool a process, since threads do not survive a fork."""
    return _Pool()
