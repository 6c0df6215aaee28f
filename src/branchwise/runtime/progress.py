"""How long work tells whoever is watching how far it has got."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

Watcher = Callable[[str, float], None]


class Progress(NamedTuple):
    """The stretch of the whole job that the current work covers. It may be passed to threads."""

    watcher: Watcher | None = None
    label: str = ""
    start: float = 0.0
    width: float = 1.0

    def report(self, share_done: float) -> None:
        if self.watcher:
            self.watcher(self.label, self.start + self.width * share_done)

    def part(self, index: int, n_parts: int) -> "Progress":
        """Return the stretch of one of `n_parts` equal parts."""
        width = self.width / n_parts
        return Progress(self.watcher, self.label, self.start + index * width, width)


_current: ContextVar[Progress] = ContextVar("progress", default=Progress())  # noqa: B039


def current_progress() -> Progress:
    return _current.get()


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    """Make the work in this block fill the given stretch."""
    token = _current.set(progress)
    try:
        progress.report(0.0)
        yield
    finally:
        _current.reset(token)
