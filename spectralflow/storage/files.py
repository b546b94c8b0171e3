"""The NetCDF file of a solution."""

import json
from pathlib import Path

import xarray as xr

from ..checks import require_memory
from ..methods import Method
from ..solution import Checkpoint, Solution
from ..system import Flow
from .atomic import replacing
from .dataset import read_states, to_dataset
from .settings import decode, encode

FORMAT = 1

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def write(solution: Solution, path: Path) -> None:
    text, arrays = encode(
        {"flow": solution.flow, "method": solution.method, "checkpoint": solution._checkpoint}
    )
    dataset = to_dataset(solution).assign(
        {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
        }
    )
    stats = json.dumps(solution.stats, default=str)
    dataset.attrs |= {"spectralflow_format": FORMAT, "settings": text, "stats": stats}
    with replacing(path) as draft:
        dataset.to_netcdf(draft, engine="h5netcdf")


def read(path: Path) -> Solution:
    with _opened(path) as dataset:
        _check_format(path, dataset)
        require_memory(f"loading {path}", dataset.nbytes / 8, "Open it with xarray instead.")
        try:
            arrays = {str(name): variable.values for name, variable in dataset.variables.items()}
            settings = decode(dataset.attrs["settings"], arrays)
            flow, method, checkpoint = (settings[name] for name in ("flow", "method", "checkpoint"))
            kinds = (flow, Flow), (method, Method), (checkpoint, Checkpoint | None)
            if not all(isinstance(part, kind) for part, kind in kinds):
                raise ValueError("its settings are not those of a run")
            states = read_states(flow, method, arrays)
            return Solution(flow, method, states, json.loads(dataset.attrs["stats"]), checkpoint)
        except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise _damaged(path, error) from error


def _opened(path: Path) -> xr.Dataset:
    with path.open("rb") as file:
        start = file.read(len(_HDF5_SIGNATURE))
    if not _HDF5_SIGNATURE.startswith(start):
        raise ValueError(f"{path} is not a spectralflow file: it is not NetCDF-4 at all")
    if start != _HDF5_SIGNATURE:
        raise _truncated(path)
    try:
        return xr.open_dataset(path, engine="h5netcdf", decode_cf=False, phony_dims="access")
    except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        if "truncated file" in str(error) or path.stat().st_size < 256:  # within HDF5's header
            raise _truncated(path) from None
        if isinstance(error, BlockingIOError):  # another program has it open for writing
            raise
        raise _damaged(path, error) from error


def _check_format(path: Path, dataset: xr.Dataset) -> None:
    found = dataset.attrs.get("spectralflow_format")
    if found is None or not str(found).isdigit():
        raise ValueError(
            f"{path} is not a spectralflow file: Solution.save did not write it. "
            "xarray.open_dataset may read it."
        )
    if int(found) > FORMAT:
        raise ValueError(
            f"{path} has the newer format {found}, from spectralflow "
            f"{dataset.attrs.get('spectralflow_version')}; this version reads up to format "
            f"{FORMAT}. Upgrade spectralflow."
        )


def _truncated(path: Path) -> ValueError:
    return ValueError(
        f"{path} is truncated: it ends after {path.stat().st_size:,} bytes. Copy it again."
    )


def _damaged(path: Path, error: Exception) -> ValueError:
    return ValueError(f"{path} is damaged ({type(error).__name__}: {error})")
