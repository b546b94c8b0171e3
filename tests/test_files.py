"""Datasets, saving and loading."""

import json
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf

import spectralflow as sf
from cases import python, wide_flow
from stored_runs import RUNS, SOME, TIMES, WITH_FUNCTIONS, X, network, points, run

FILES = Path(__file__).parent / "files"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.nc"


@pytest.mark.parametrize("name", RUNS)
def test_a_loaded_solution_is_the_saved_one(name, path):
    saved = run(name)
    saved.save(path)
    loaded = sf.load(str(path))
    xr.testing.assert_identical(loaded.to_xarray(), saved.to_xarray())
    assert repr(loaded) == repr(saved)
    assert loaded.method == saved.method
    assert sf.plot.risk(loaded)
    if name == "neuron":
        with pytest.raises(ValueError, match=r"your own function value.*flow=flow"):
            loaded.function(X)
        loaded = sf.load(path, flow=RUNS[name][0]())
    slack = 1e-12 * (name == "activation")
    assert_allclose(loaded.function(points(name)), saved.function(points(name)), 0, slack)
    assert sf.compare(loaded, saved).function.max() <= slack
    if isinstance(getattr(saved.flow, "domain", None), sf.Torus):
        k = [1, 2, 1][: saved.flow.domain.dim]
        assert_array_equal(loaded.frequency_error(k), saved.frequency_error(k))
        assert sf.plot.function(loaded)
    pickle.loads(pickle.dumps(loaded)).save(path)
    xr.testing.assert_identical(sf.load(path).to_xarray(), saved.to_xarray())


@pytest.mark.parametrize("file", sorted(FILES.glob("format*.nc")), ids=lambda file: file.name)
def test_a_file_of_each_format_loads_and_resumes(file):
    name = file.stem.split("_", 1)[1]
    loaded, fresh = sf.load(file), run(name)
    tolerance = 1e-4 if name == "adam" else 1e-9
    assert_allclose(loaded.function(points(name)), fresh[:3].function(points(name)), 0, tolerance)
    flow = RUNS[name][0]() if name in WITH_FUNCTIONS else None
    assert_allclose(sf.resume(file, 1.3, flow=flow, save_at=TIMES).risk, fresh.risk, 0, tolerance)


def test_the_files_cover_every_format():
    from spectralflow.storage.files import FORMAT

    found = {file.stem.split("_")[0] for file in FILES.glob("format*.nc")}
    assert found == {f"format{number + 1}" for number in range(FORMAT)}


def test_xarray_reads_the_file_as_the_dataset(path):
    for name in "refining", "feature", "adam":
        (solution := run(name)).save(path)
        dataset, stored = solution.to_xarray(), xr.load_dataset(path)
        xr.testing.assert_equal(stored[list(dataset)], dataset)
        assert stored.attrs.items() >= dataset.attrs.items()
    assert stored.attrs["spectralflow_format"] == 1
    settings = json.loads(stored.attrs["settings"])
    assert settings["flow"]["model"]["activation"] == "relu"
    assert settings["checkpoint"]["stepping"]["batch"] == 16
    assert stored.b.dims == ("t", "particle", "input")
    assert_array_equal(stored.a, solution.parameters["a"])


def test_the_dataset_of_a_spectral_run():
    solution = run("refining")
    dataset = solution.to_xarray()
    assert len(set(dataset.modes.values)) > 1
    assert_allclose(dataset.density, solution.density(dataset.w), atol=1e-13)
    assert_array_equal(dataset.coefficients.values @ [1, 1j], solution.coefficients(dataset.k))
    assert_array_equal(dataset.risk.sel(t=0.7), solution.at(0.7).risk)
    dataset.coefficients.values[:] = 0
    assert_allclose(solution.mass, 1)


def test_slices_and_failed_runs_are_saved_too(path):
    run("network")[1:3].save(path)
    assert sf.load(path).t.tolist() == TIMES[1:3]
    with pytest.raises(ValueError, match="slice"):
        sf.resume(path, 5)
    with pytest.raises(sf.SolveError) as caught:
        sf.solve(wide_flow(), sf.Particles(50), 1e4, dt=100, save_at=[1e4])
    caught.value.solution.save(path)
    assert (len(sf.load(path)), sf.load(path).stats["stopped"]) == (0, "failure")


@pytest.mark.parametrize(
    ("value", "derivative"),
    [
        (lambda z: np.maximum(z, 0.1 * z), lambda z: np.where(z > 0, 1, 0.1)),
        (lambda z: np.abs(z - 0.3), lambda z: np.sign(z - 0.3)),
        (lambda z: np.sin(3 * z), lambda z: 3 * np.cos(3 * z)),
        (lambda z: z**3, lambda z: 3 * z**2),
        (np.exp, np.exp),
    ],
)
def test_a_users_activation_is_evaluated_from_its_table(value, derivative, path):
    saved = sf.solve(network(sf.TwoLayer(sf.Activation(value, derivative))), SOME, 0, dt=1)
    saved.save(path)
    loaded, x = sf.load(path), np.concatenate([X, 1e-6 * X, 4 * X])
    assert_allclose(loaded.function(x), saved.function(x), rtol=1e-11, atol=1e-11)
    assert_allclose(loaded.tangent_kernel(X), saved.tangent_kernel(X), rtol=1e-10, atol=1e-10)
    with pytest.raises(ValueError, match="flow=flow"):
        loaded.function(1e9 * X)


def test_a_loaded_activation_can_be_smoothed(path):
    own = sf.Activation(erf, lambda z: 2 / np.sqrt(np.pi) * np.exp(-z * z))
    saved = sf.solve(network(sf.TwoLayer(own)), sf.SmoothedParticles(9, smoothing=0.2), 0)
    saved.save(path)
    assert_allclose(sf.load(path).function(X), saved.function(X), atol=1e-11)


def test_every_truncation_is_named(path):
    run("spectral").save(path)
    whole = path.read_bytes()
    for size in 0, 3, 8, 20, 47, 100, 300, 2000, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="is truncated"):
            sf.load(path)


def test_foreign_files_are_named(path):
    def plain_hdf5():
        with h5py.File(path, "w") as file:
            file["group/x"] = file["y"] = np.ones((2, 3))

    for write in (
        lambda: path.write_text("t,risk\n0,1\n"),
        lambda: path.write_bytes(pickle.dumps(run("spectral"))),
        lambda: run("spectral").to_xarray().to_netcdf(path, engine="h5netcdf"),
        lambda: xr.Dataset({"x": [1]}).to_netcdf(path, engine="scipy"),
        plain_hdf5,
    ):
        write()
        with pytest.raises(ValueError, match="not a spectralflow file"):
            sf.load(path)
    with pytest.raises(FileNotFoundError):
        sf.load(path.with_name("other.nc"))


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("spectralflow_format", 99, "newer format 99.*Upgrade"),
        ("settings", "{", "damaged"),
        ("settings", '{"flow": {"type": "Path", "id": 0}}', "damaged.*Path"),
        ("settings", '{"flow": 1, "method": 2, "checkpoint": null}', "damaged"),
    ],
)
def test_newer_and_damaged_files_are_named(path, attribute, value, message):
    run("spectral").save(path)
    with h5py.File(path, "r+") as file:
        file.attrs[attribute] = value
    with pytest.raises(ValueError, match=message):
        sf.load(path)


def test_a_full_disk_leaves_the_old_file_whole(path):
    run("spectral").save(path)
    before = path.read_bytes()
    code = f"""
        import resource, signal
        run = sf.solve(sf.KernelFlow(sf.GaussianFeature(1)), sf.Particles(5000), 1)
        run.to_xarray()
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for limit in 0, 3000, 10**5, 3 * 10**6:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
            try:
                run.save({str(path)!r})
            except OSError:
                print("failed")
    """
    assert python(code).split() == ["failed"] * 4
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_saving_keeps_links_and_permissions(path):
    run("spectral").save(path)
    path.chmod(0o640)
    (link := path.with_name('ü "link".nc')).symlink_to(path)
    run("pairs").save(link)
    assert link.is_symlink()
    assert (sf.load(path).method, path.stat().st_mode & 0o777) == (sf.Particles(21), 0o640)


def test_bad_saves_name_the_cause(path):
    class Mine(sf.TwoLayer):
        pass

    with pytest.raises(TypeError, match="Mine is not one of"):
        sf.solve(network(Mine("tanh")), SOME, 0).save(path)
    solution = run("spectral")
    with pytest.raises(FileNotFoundError, match="no folder"):
        solution.save(path / "run.nc")
    with pytest.raises(IsADirectoryError):
        solution.save(path.parent)
    with pytest.raises(TypeError, match="path must be a path"):
        solution.save(3)
    assert not os.listdir(path.parent)


def test_saving_and_loading_do_not_import_xarray(tmp_path):
    code = f"""
import sys, spectralflow as sf
sf.solve(sf.KernelFlow(sf.GaussianFeature(1)), sf.Spectral(9), 1).save({str(tmp_path / "a.nc")!r})
assert len(sf.load({str(tmp_path / "a.nc")!r})) > 2
assert "xarray" not in sys.modules
"""
    python(code)
