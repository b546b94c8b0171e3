"""Named arrays in a NetCDF-4 file. Importing xarray for this would take longer than most runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from ..system import Variables
from .atomic import replacing

_NO_VARIABLE = b"This is a netCDF dimension but not a netCDF variable"


def with_own_dimensions(arrays: Mapping[str, NDArray[Any]]) -> Variables:
    return {
        name: (tuple(f"{name}_{axis}" for axis in range(array.ndim)), array)
        for name, array in arrays.items()
    }


def write(path: Path, variables: Variables, attributes: Mapping[str, Any]) -> None:
    """It replaces `path` all at once."""
    sizes = {
        dim: size
        for dims, values in variables.values()
        for dim, size in zip(dims, values.shape, strict=True)
    }
    with replacing(path) as draft, h5netcdf.File(draft, "w") as file:
        file.attrs.update(attributes)
        file.dimensions.update(sizes)
        for name, (dims, values) in variables.items():
            missing = np.nan if values.dtype.kind == "f" else None
            file.create_variable(name, dims, data=values, fillvalue=missing)


def stored_arrays(file: h5py.File) -> dict[str, Any]:
    """The variables, which `[...]` reads. h5netcdf takes ten times as long to find them."""
    return {
        name: item
        for name, item in file.items()
        if isinstance(item, h5py.Dataset)
        and not (item.is_scale and item.attrs.get("NAME", b"").startswith(_NO_VARIABLE))
    }
