"""How long-running work tells of its progress. The library logs; the command draws on the terminal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("bmfkit")


class Progress:
    def say(self, message: str) -> None:
        logger.info(message)

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        """Work that is under way. A transfer reports its bytes so far to the function that this gives."""
        yield lambda done: None
