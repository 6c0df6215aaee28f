import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests.exporters.running import run
from tests.pictured import program


@pytest.fixture(scope="package")
def postgresql():
    """A server of our own, which listens only on a socket in a private folder."""
    import psycopg

    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = Path(program(debian[-1] if debian else "pg_ctl"))
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        user = "nobody" if os.getuid() == 0 else None  # The server will not run as root.
        if user:
            shutil.chown(folder, user)
        pg_ctl = partial(run, control, "--pgdata", f"{folder}/data", user=user, cwd=folder)
        pg_ctl("initdb", "-o", "--no-sync --auth=trust --username=test --encoding=UTF8 --no-locale")
        settings = f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off -c jit=off"
        pg_ctl("start", "--log", f"{folder}/log", "-o", settings)
        try:
            place = {"host": folder, "port": 5432, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**place, autocommit=True) as database:
                yield database
        finally:
            pg_ctl("stop", "--mode=immediate")
