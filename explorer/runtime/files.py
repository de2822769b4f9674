"""Reading and writing whole files."""

import os
import uuid
from pathlib import Path

from explorer.errors import FormatError


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError as error:
        raise MissingFile(f"there is no file {os.fspath(path)!r}") from error
    except OSError as error:
        raise FormatError(f"cannot read {os.fspath(path)!r}: {error.strerror}") from error


class MissingFile(FormatError, FileNotFoundError):
    """The path names no file, or lies in no folder."""


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write beside the target, and rename once the bytes are on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device must not be renamed over
        target.write_bytes(content)
        return
    if not target.parent.is_dir():
        folder = os.fspath(Path(path).parent)
        raise MissingFile(f"cannot write {os.fspath(path)!r}: there is no folder {folder!r}")
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)
