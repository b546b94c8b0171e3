"""Functions, densities and particles in the plane of the first two coordinates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..domains import product_points
from ..euclidean.problem import Cloud
from ..torus import spectra
from ..torus.measures import Atoms
from ..torus.state import TorusState
from .frame import KernelState, label_axis
from .style import COLOURS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS = 192


def pixels(state: KernelState, member: str, box: Array) -> Array:
    """The "density", with any further axes integrated out, or the "function", at pixel centres."""
    if not isinstance(state, TorusState):
        centres = (np.arange(_PIXELS) + 0.5) / _PIXELS
        points = product_points([low + (high - low) * centres for low, high in box[:2]])
        cloud = state._cloud
        if member == "density" and cloud.variance:
            marginal = Cloud(cloud.points[:, :2].copy(), cloud.weights, cloud.variance)
            return np.exp(marginal.log_density(points)).reshape(_PIXELS, _PIXELS)
        if member == "function" and len(box) > 2:
            raise ValueError(f"a function on {state._domain!r} has too many dimensions to draw")
        return np.reshape(getattr(state, member)(points), (_PIXELS, _PIXELS))
    domain = state._domain
    if member == "function":
        series = state._function.coefficients
    else:
        series = state._density.coefficients * domain._density_scale * domain.lengths[2:].prod()
    if domain.dim == 3:
        series = series[:, series.shape[1] // 2 :, 0]
    bands = spectra.bands_of(series)
    sizes = [spectra.quick_size(max(2 * band + 1, _PIXELS)) for band in bands]
    for k, size in zip(spectra.wavenumbers(bands), sizes, strict=True):
        series = series * np.exp(1j * np.pi * k / size)
    return spectra.to_grid(series, sizes)


def label(ax: "Axes", box: Array, t: float, letter: str = "w") -> None:
    for index, axis in enumerate("xy"):
        label_axis(ax, axis, f"${letter}_{index + 1}$", box[index])
    ax.set(title=f"$t$ = {t:.4g}", aspect="equal")


def image(ax: "Axes", state: KernelState, member: str, box: Array, colours: str = "viridis") -> Any:
    values = pixels(state, member, box).T
    left, right, low, high = box[:2].ravel().tolist()
    drawn = ax.imshow(values, colours, origin="lower", extent=(left, right, low, high))
    flat, deep = {"density": (r"$\rho$", "marginal density"), "function": ("$f$", "mean of $f$")}[
        member
    ]
    ax.figure.colorbar(drawn, ax=ax, label=flat if len(box) == 2 else deep)
    return drawn


def _usual_area(count: int) -> float:
    return min(20, 5000 / count + 0.3)


def marker_areas(state: KernelState) -> Array:
    """In proportion to the weights; one for all if they are equal, which draws far faster."""
    weights = state.weights
    shares = np.minimum(weights / weights.mean(), 25)
    return np.asarray(_usual_area(len(weights)) * (shares if np.ptp(shares) > 1e-9 else shares[:1]))


def dots(ax: "Axes", state: KernelState) -> list[Any]:
    """The particles, over any target points."""
    style: dict[str, Any] = {"linewidths": 0, "rasterized": len(state.weights) > 5000, "zorder": 2}
    x, y = state.particles.T[:2]
    drawn = [ax.scatter(x, y, marker_areas(state), COLOURS[1], label="particles", **style)]
    if isinstance(target := state._problem.target, Cloud | Atoms):
        x, y = (target.points / getattr(state._domain, "_scales", 1)).T[:2]
        style |= {"marker": "s", "zorder": 1.5, "alpha": 0.45}
        drawn.append(ax.scatter(x, y, _usual_area(len(x)), COLOURS[0], label="target", **style))
        for handle in ax.legend(fontsize="small", loc="upper right").legend_handles:
            handle.set_sizes([20])  # type: ignore[union-attr]
    return drawn
