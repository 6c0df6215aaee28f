"""Finding a cluster, or starting one on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, LocalCluster, default_client
from joblib import cpu_count

from branchwise.errors import BranchwiseError

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT = 10


@contextmanager
def connected(address: str | None = None) -> Iterator[Any]:
    """Yield a client of the scheduler at an address, or of worker processes if it is "local".

    With None, it is Dask's current client, or else one whose worker is in this process.
    """
    with _client_of(address) as client:
        if client.status != "running":
            raise BranchwiseError("The Dask client has lost its scheduler, or has been closed.")
        scheduler = client.scheduler.address
        try:
            yield client
        except Exception as error:
            if isinstance(error, BranchwiseError) or client.status == "running":
                raise
            raise BranchwiseError(
                f"The Dask scheduler at {scheduler} stopped answering."
            ) from error


@contextmanager
def _client_of(address: str | None) -> Iterator[Any]:
    if address is None and (current := _current()):
        yield current
    elif address is None or address.lower() == "local":
        n_workers = cpu_count() if address else 1
        # Left to itself, Dask serves pages on every interface.
        with (
            LocalCluster(
                n_workers=n_workers,
                threads_per_worker=cpu_count() // n_workers,
                processes=bool(address),
                protocol="tcp",
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client
    else:
        try:
            client = Client(address, timeout=_SECONDS_TO_CONNECT)
        except (OSError, ValueError) as error:
            raise BranchwiseError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Give its address, such as"
                " tcp://HOST:8786, or 'local'."
            ) from None
        with client:
            yield client


def _current() -> Any:
    try:
        return default_client()
    except ValueError:
        return None
