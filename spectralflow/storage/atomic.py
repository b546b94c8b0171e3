"""Replacing a NetCDF file all at once."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


def as_path(name: str, given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {given!r}")
    return Path(given).expanduser().resolve()


class _Draft(io.FileIO):
    """Keeps a failure to write for later. HDF5 cannot close a file after one, and may crash."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


@contextmanager
def replacing(path: Path) -> Iterator[io.FileIO]:
    """A temporary file to write, which becomes `path` only once it is whole."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise IsADirectoryError(f"cannot write {path}: it is a folder or a device, not a file")
    temporary = path.with_name(f".{path.name[:48]}.{secrets.token_hex(4)}.tmp")
    try:
        with _Draft(temporary, "x+") as draft:
            try:
                yield draft
            finally:
                if draft.failure:
                    raise OSError(draft.failure.errno, draft.failure.strerror, str(path))
            if path.exists():  # which must outlast a power cut until its successor is on the disk
                os.fsync(draft.fileno())
                shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
