"""The NetCDF file of a solution."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..checks import require_memory
from ..methods import Method
from ..solution import Checkpoint, Solution
from ..system import Flow
from . import netcdf
from .dataset import attributes, read_states, variables
from .settings import decode, encode

FORMAT = 1

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def write(solution: Solution, path: Path) -> None:
    text, arrays = encode(
        {"flow": solution.flow, "method": solution.method, "checkpoint": solution._checkpoint}
    )
    large = netcdf.with_own_dimensions(arrays)
    stats = json.dumps(solution.stats, default=str)
    own = {"spectralflow_format": FORMAT, "settings": text, "stats": stats}
    netcdf.write(path, variables(solution) | large, attributes(solution) | own)


def read(path: Path) -> Solution:
    with _opened(path) as file:
        with _blaming(path):
            stored, header = netcdf.stored_arrays(file), _header(file)
            floats = sum(item.nbytes for item in stored.values()) / 8
        _check_format(path, header)
        require_memory(f"loading {path}", floats, "Open it with xarray instead.")
        with _blaming(path):
            arrays = {name: item[...] for name, item in stored.items()}
            settings = decode(header["settings"], arrays)
            flow, method, checkpoint = (settings[name] for name in ("flow", "method", "checkpoint"))
            kinds = (flow, Flow), (method, Method), (checkpoint, Checkpoint | None)
            if not all(isinstance(part, kind) for part, kind in kinds):
                raise ValueError("its settings are not those of a run")
            states = read_states(flow, method, arrays)
            return Solution(flow, method, states, json.loads(header["stats"]), checkpoint)


def _header(file: h5py.File) -> dict[str, Any]:
    names = "spectralflow_format", "spectralflow_version", "settings", "stats"
    found = {name: file.attrs[name] for name in names if name in file.attrs}
    # NetCDF keeps a number as an array of one, and its C library keeps text as bytes.
    items = {name: np.ravel(np.asarray(value, object))[0] for name, value in found.items()}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in items.items()}


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """HDF5 and the constructors report damage by many kinds of error."""
    try:
        yield
    except BlockingIOError:  # another program has it open for writing
        raise
    except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        if "truncated file" in str(error) or path.stat().st_size < 256:  # within HDF5's header
            raise _truncated(path) from None
        raise ValueError(f"{path} is damaged ({type(error).__name__}: {error})") from error


def _opened(path: Path) -> h5py.File:
    with path.open("rb") as file:
        start = file.read(len(_HDF5_SIGNATURE))
    if not _HDF5_SIGNATURE.startswith(start):
        raise ValueError(f"{path} is not a spectralflow file: it is not NetCDF-4 at all")
    if start != _HDF5_SIGNATURE:
        raise _truncated(path)
    with _blaming(path):
        return h5py.File(path, "r")


def _check_format(path: Path, header: dict[str, Any]) -> None:
    found = header.get("spectralflow_format")
    if found is None or not str(found).isdigit():
        raise ValueError(
            f"{path} is not a spectralflow file: Solution.save did not write it. "
            "xarray.open_dataset may read it."
        )
    if int(found) > FORMAT:
        raise ValueError(
            f"{path} has the newer format {found}, from spectralflow "
            f"{header.get('spectralflow_version')}; this version reads up to format "
            f"{FORMAT}. Upgrade spectralflow."
        )


def _truncated(path: Path) -> ValueError:
    return ValueError(
        f"{path} is truncated: it ends after {path.stat().st_size:,} bytes. Copy it again."
    )
