"""Waiting for tasks in a way that notices a lost worker or scheduler."""

import time
from collections.abc import Collection
from typing import Any

from distributed import wait

from branchwise.errors import BranchwiseError
from branchwise.runtime.progress import Progress

_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_WITHOUT_WORKERS = 60.0


class Lost(Exception):
    """Some shards are not where they were left. Its arguments are their numbers, if known."""


def await_all(
    client: Any, futures: list[Any], progress: Progress, needed_workers: Collection[str] = ()
) -> None:
    """Return once every future has its result, or one has failed."""
    last_staffed = time.monotonic()
    while True:
        try:
            wait(futures, _SECONDS_BETWEEN_CHECKS)
            return
        except TimeoutError:
            if any(future.status == "error" for future in futures):
                return
        workers = {at: own["status"] for at, own in client.scheduler_info(-1)["workers"].items()}
        if not workers.keys() >= set(needed_workers):
            raise Lost
        paused = [address for address, status in workers.items() if status == "paused"]
        if len(paused) < len(workers) and set(paused).isdisjoint(needed_workers):
            last_staffed = time.monotonic()
        if time.monotonic() - last_staffed > _SECONDS_WITHOUT_WORKERS:
            trouble = (
                f"The worker at {paused[0]} has been paused for lack of memory"
                if paused
                else f"The cluster at {client.scheduler.address} has had no workers"
            )
            raise BranchwiseError(f"{trouble} for {_SECONDS_WITHOUT_WORKERS:g} seconds.")
        progress.report(sum(future.done() for future in futures) / len(futures))


def live_workers(client: Any) -> dict[str, int]:
    """Return each worker's threads, by its address."""
    return dict(client.nthreads())
