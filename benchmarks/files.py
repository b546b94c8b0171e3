"""Saving and loading, against xarray's own time for the same arrays."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

import spectralflow as sf
from spectralflow_validation.paper import wide_flow
from timing import Row, race


def _network(n: int, d: int, m: int) -> sf.Solution:
    x = np.random.default_rng(0).normal(size=(n, d))
    flow = sf.NetworkFlow(sf.TwoLayer("tanh"), sf.Data(x, x[:, 0]))
    return sf.solve(
        flow, sf.Particles(m), 0.4, dt=0.1, stepper="euler", save_at=np.arange(41) / 100
    )


def _rows(work: str, solution: sf.Solution, folder: Path) -> Iterator[Row]:
    ours, theirs = folder / "ours.nc", folder / "theirs.nc"
    solution.save(ours)
    dataset = xr.load_dataset(ours, engine="h5netcdf").drop_encoding()
    work += f", {ours.stat().st_size / 1e6:.3g} MB"

    def synced() -> None:
        dataset.to_netcdf(theirs, engine="h5netcdf")
        with theirs.open("rb+") as file:
            os.fsync(file.fileno())

    def anew(path: Path) -> Path:
        path.unlink(missing_ok=True)
        return path

    times = race(
        {
            "ours": lambda: solution.save(anew(ours)),
            "xarray": lambda: dataset.to_netcdf(anew(theirs), engine="h5netcdf"),
        }
    )
    yield Row(f"save {work}", "xarray", times["ours"], times["xarray"], 0.67)
    times = race({"ours": lambda: solution.save(ours), "xarray": synced})
    yield Row(f"replace {work}", "xarray, then fsync", times["ours"], times["xarray"], 0.67)
    times = race(
        {
            "ours": lambda: sf.load(ours),
            "xarray": lambda: xr.load_dataset(theirs, engine="h5netcdf"),
        }
    )
    yield Row(f"load {work}", "xarray", times["ours"], times["xarray"], 0.67)


def files() -> Iterator[Row]:
    solutions = {
        "101 modes": lambda: sf.solve(wide_flow(), sf.Spectral(101), 100),
        "2,000 times": lambda: sf.solve(wide_flow(), sf.Spectral(101), 2e3, save_at=range(2000)),
        "10⁵ particles": lambda: sf.solve(wide_flow(), sf.Particles(10**5), 1),
        "1,000 neurons": lambda: _network(1000, 10, 1000),
        "8,000 neurons": lambda: _network(500, 100, 8000),
        "10⁵ samples": lambda: _network(10**5, 100, 50),
    }
    with tempfile.TemporaryDirectory() as folder:
        for work, solve in solutions.items():
            yield from _rows(work, solve(), Path(folder))


BENCHMARKS = [files]
