"""Parts of a file, decoded by other threads while the earlier ones are scored."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lossmith.engine.threads import thread_count

T = TypeVar("T")


def ahead(tasks: Iterable[Callable[[], T]], most_threads: int) -> Generator[T, None, None]:
    """Each task's result, in order. Closing it waits for the few that are under way."""
    threads = min(thread_count(), most_threads)
    coming: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for task in tasks:
            coming.append(pool.submit(task))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
