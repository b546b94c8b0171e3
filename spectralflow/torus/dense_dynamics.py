"""The Galerkin right-hand side on a small plane or box, with no FFT.

Matrix products run near the processor's peak and take a grid of any size, so on short axes they
beat FFTs.
"""

import math
from functools import partial

import numpy as np

from spectralflow_kernels.dense import DenseDynamics, Lift, Slab, dense_rate
from spectralflow_kernels.field import Field
from spectralflow_kernels.indirect import address_of
from spectralflow_kernels.product import ROWS, multiply_address
from spectralflow_kernels.rows import LANES, IndexArray, Layout
from spectralflow_kernels.runge_kutta import Dynamics

from ..arrays import Array, aligned_zeros, padded_size, round_up
from ..domains import Torus
from ..terms import Terms
from ..threads import available, together
from .galerkin import Galerkin, convolution
from .risks import ToeplitzField
from .spectra import TWO_PI, Bands

_WIDEST = 32 if ROWS > 6 else 24  # wavenumber; AVX-512 helps products more than it does FFTs
_WORTH_A_THREAD = 2000  # lifted coefficients


def prefers_matrices(lasts: Bands, bands: Bands) -> bool:
    """Whether matrix products and the direct convolution beat FFTs."""
    return len(lasts) > 1 and max(*lasts[:-1], *bands) <= _WIDEST


def _waves(band: int, points: IndexArray, size: int) -> tuple[Array, Array]:
    """cos kw for k ≥ 0 and sin |k|w for k < 0, and their slopes, at some points of a grid."""
    k = np.arange(-band, band + 1)
    waves = np.exp(1j * TWO_PI / size * np.arange(size))[np.outer(points, abs(k)) % size]
    waves[:, :band] *= -1j
    return waves.real, -abs(k) * waves.imag


def _lift(bands: Bands, outer: list[Array], middle: list[Array]) -> Lift:
    """From the matrices of each group along the outer axis, and of each field along the middle."""
    length = 2 * bands[-1] + 2
    (planes, outer_modes), (rows, modes) = outer[0].shape, middle[0].shape
    width = round_up(length, LANES)
    return Lift(
        box=aligned_zeros(outer_modes, modes, width),
        outer=np.concatenate(outer),
        planes=aligned_zeros(len(outer), planes, modes, width),
        middle=np.array(middle),
        rows=aligned_zeros(len(middle), rows, width),
        length=length,
        multiply=multiply_address(np.dtype(np.float64)),
    )


def _lifts(
    lasts: Bands, bands: Bands, sizes: list[int], points: list[IndexArray], scales: Array
) -> tuple[Lift, Lift, Lift]:
    """Those of ρ, of V and of the fluxes, at the grid points with these indices along each axis."""
    density, potentials, fluxes = [], [], []
    for last, band, size, own, scale in zip(lasts, bands, sizes, points, scales, strict=False):
        values, slopes = _waves(last, own, size)
        density.append([values])
        potentials.append(list(_waves(band, own, size)[::-1]))
        fluxes.append([-(scale**2) / size * slopes, values / size])  # by parts
    if len(sizes) == 1:
        for matrices in density, potentials, fluxes:
            matrices.insert(0, [np.ones((1, 1))])
    else:  # the field that has its slope along the outer axis
        for matrices in potentials, fluxes:
            matrices[1].insert(0, matrices[1][-1])
    return _lift(lasts, *density), _lift(bands, *potentials), _lift(lasts, *fluxes)


def _by_threads(slabs: list[Slab], shares: Array, y: Array, potential: Array, out: Array) -> None:
    tasks = zip(slabs, [out, *shares], strict=True)
    together(*[partial(dense_rate, slab, y, potential, share) for slab, share in tasks])
    for share in shares:
        out += share


def dense_dynamics(
    field: Field | ToeplitzField,
    layout: Layout,
    lasts: Bands,
    bands: Bands,
    domain: Torus,
    terms: Terms,
) -> Dynamics:
    """For ρ up to `lasts` and V up to `bands`. Each thread sums over its own slab of the grid."""
    sizes = [2 * last + band + 1 for last, band in zip(lasts, bands, strict=True)][:-1]
    first, *rest = map(np.arange, sizes)
    threads = min(available(), sizes[0] // 6, math.prod(sizes) * lasts[-1] // _WORTH_A_THREAD)
    slabs = [
        Slab(
            *_lifts(lasts, bands, sizes, [points, *rest], domain._scales),
            convolution(lasts[-1], bands[-1], domain, terms),
        )
        for points in np.array_split(first, max(1, threads))
    ]
    if len(slabs) == 1 and isinstance(field, Field):
        potential = aligned_zeros(layout.cut.size)
        address = address_of(dense_rate, slabs[0], potential, potential, potential)
        return DenseDynamics(field, layout, slabs[0], address, terms.birth_share, potential)
    shares = aligned_zeros(len(slabs) - 1, padded_size(layout.size))
    return Galerkin(field, partial(_by_threads, slabs, shares), layout, terms.birth_share)
