"""A text file in blocks of whole lines, which other threads parse ahead."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from lossmith.engine.threads import thread_count
from lossmith.sources.opening import Text

# The first block is read as text, to see what its columns hold, so it is the smaller.
FIRST_BLOCK_BYTES = 1 << 19
BLOCK_BYTES = 1 << 22
_MOST_THREADS = 8


class Blocks:
    """Each block comes with what the function that ``parser`` gave for it made of it."""

    def __init__(
        self, text: Text, start: bytes, parser: Callable[[], Callable[[bytes], Any]]
    ) -> None:
        self.text, self.parser = text, parser
        self.threads = min(thread_count(), _MOST_THREADS)
        self.pool = ThreadPoolExecutor(self.threads)
        self.coming: deque[tuple[bytes, Future[Any]]] = deque()
        self.drawn = io.BytesIO()
        self._add(start + text.read(FIRST_BLOCK_BYTES))

    def __iter__(self) -> Iterator[tuple[bytes, Any]]:
        while self.coming:
            data, parsed = self.coming.popleft()
            yield data, parsed.result()
            if left := self.drawn.read():
                self.coming.appendleft((left, self.pool.submit(self.parser(), left)))
            while len(self.coming) <= self.threads and self._add(self.text.read(BLOCK_BYTES)):
                pass

    def lines(self) -> Iterator[bytes]:
        """The lines after the current block, for a row that runs on. The rest come as blocks."""
        while self.coming or self._add(self.text.read(BLOCK_BYTES)):
            self.drawn = io.BytesIO(self.coming.popleft()[0])
            yield from iter(self.drawn.readline, b"")

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)

    def _add(self, data: bytes) -> bool:
        if data:
            self.coming.append((data, self.pool.submit(self.parser(), data)))
        return bool(data)
