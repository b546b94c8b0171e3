"""A folder with one NetCDF file for each finished case.

Numbers are in variables v0, v1, …. Names and text are in the JSON attribute `contents`, since
NetCDF would take a slash for a group, and cannot hold every character.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..storage.atomic import PathLike, as_path
from .results import Result, Variable

FORMAT = 1


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = as_path("store", folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise NotADirectoryError(f"store must be a folder, but {self.folder} is a file")
        self.folder.mkdir(parents=True, exist_ok=True)

    def require_writable(self) -> None:
        if not os.access(self.folder, os.W_OK):
            raise PermissionError(f"cannot write new cases to {self.folder}")

    def _path(self, identity: str) -> Path:
        return self.folder / f"case-{identity}.nc"

    def write(self, identity: str, description: str, author: str, result: Result) -> None:
        """`author` is the fingerprint of the function."""
        from ..storage import netcdf

        entries, arrays = [], {}
        for index, (name, (dims, values, attrs)) in enumerate(result.items()):
            entry: dict[str, Any] = {"name": name, "dims": dims, "attrs": attrs}
            entries.append(entry | {"dtype": values.dtype.str, "shape": values.shape})
            if values.dtype.kind == "U" or values.size == 0:
                entries[-1]["values"] = values.ravel().tolist()
            elif values.dtype.kind == "c":
                arrays[f"v{index}"] = np.stack([values.real, values.imag], axis=-1)
            else:
                arrays[f"v{index}"] = values.astype("i1") if values.dtype == bool else values
        contents = json.dumps({"case": description, "function": author, "variables": entries})
        texts = {"contents": contents, "checksum": _checksum(identity, contents, arrays)}
        attributes = {name: np.bytes_(text) for name, text in texts.items()}
        variables = netcdf.with_own_dimensions(arrays)
        netcdf.write(self._path(identity), variables, {"sweep_format": FORMAT, **attributes})

    def read(self, identity: str) -> tuple[str, Result] | None:
        """The author and the result, or None if the case is missing or damaged."""
        # h5netcdf would also read HDF5's global heap, which has no checksum.
        import h5py

        if not (path := self._path(identity)).is_file():
            return None
        try:
            with h5py.File(path, "r", locking=False) as file:
                if (version := np.asarray(file.attrs["sweep_format"]).item()) <= FORMAT:
                    return _decode(identity, file)
        except Exception:  # HDF5 reports damage by many kinds of error
            return None
        raise ValueError(
            f"{path} has format {version}, and this spectralflow reads up to {FORMAT}; "
            "upgrade spectralflow, or use another store"
        )


def _checksum(identity: str, contents: str, arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256((identity + contents).encode())
    for values in arrays.values():
        digest.update(values.tobytes())
    return digest.hexdigest()


def _decode(identity: str, file: Any) -> tuple[str, Result] | None:
    text = file.attrs["contents"].decode()
    contents, arrays, result = json.loads(text), {}, {}
    for index, entry in enumerate(contents["variables"]):
        if "values" in entry:
            values = np.array(entry["values"], entry["dtype"])
        else:
            values = arrays[f"v{index}"] = file[f"v{index}"][...]
        values = values.reshape(-1).view(entry["dtype"]).reshape(entry["shape"])
        result[entry["name"]] = Variable(tuple(entry["dims"]), values, entry["attrs"])
    is_whole = file.attrs["checksum"].decode() == _checksum(identity, text, arrays)
    return (contents["function"], result) if is_whole else None
