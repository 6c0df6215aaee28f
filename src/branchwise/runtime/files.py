"""Reading a file with a clear error, and writing one whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from branchwise.errors import BranchwiseError

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise BranchwiseError(f"Cannot read {path}: {error.strerror}.") from error


def write_bytes(path: FilePath, content: bytes) -> None:
    """Replace the file in one step, so that a failure leaves the old one as it was."""
    given = Path(path).expanduser()
    try:
        if given.exists() and not given.is_file():  # A pipe or a device must not be replaced.
            given.write_bytes(content)
            return
        target = given.resolve()
        draft = target.with_name(f".branchwise-{secrets.token_hex(6)}")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BranchwiseError(f"Cannot write {path}: {error.strerror}.") from error
