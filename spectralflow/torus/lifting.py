"""The products of the Galerkin right-hand side on a torus of any dimension.

FFTs lift all axes but the last to a grid. Each row is then a product of functions of one angle,
formed by a short convolution or by more FFTs. Threads take the columns of a plane. In a box they
take every few planes, each a coarser grid, so that no lifted array moves between cores.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from spectralflow_kernels import lifts
from spectralflow_kernels.columns import RADICES, Axis, Range
from spectralflow_kernels.field import Field
from spectralflow_kernels.indirect import address_of
from spectralflow_kernels.lifts import Lift, LiftedDynamics, Share, lifted_products
from spectralflow_kernels.rows import LANES, Convolution, Layout
from spectralflow_kernels.runge_kutta import Dynamics

from ..arrays import Array, aligned_zeros, padded_size, round_up
from ..domains import Torus
from ..terms import Terms
from ..threads import available, together
from . import spectra
from .galerkin import Galerkin, Products, shares
from .risks import ToeplitzField
from .spectra import TWO_PI, Bands

_WORTH_A_THREAD = 3000  # lifted coefficients
_BANDED_PLANE = 12  # times as many, since a band does little with each
_MOST_GRIDS = 8  # each reads and writes a whole box

Task = Callable[[Array, Array, Array], None]  # of the three lifts' rows


def _radices(size: int) -> list[int] | None:
    found: list[int] = []
    for radix in RADICES:
        while size % radix == 0:
            found, size = [*found, radix], size // radix
    return found if size == 1 else None


@cache
def _quick_size(least: int, unit: int) -> int:
    """A multiple of `unit`. The rest of the work on each point is worth about eight passes."""
    sizes = range(round_up(least, unit), least + least // 4 + 2 * unit, unit)
    passes = {size: len(found) for size in sizes if (found := _radices(size)) is not None}
    return min(passes, key=lambda size: size * (passes[size] + 8))


def _axis(size: int) -> Axis:
    radices, block, turns = _radices(size) or [], size, [np.zeros(0)]
    for radix in radices:
        turns.append(np.outer(np.arange(block // radix), np.arange(1, radix)).ravel() / block)
        block //= radix
    twiddles = np.exp(1j * TWO_PI * np.concatenate(turns)).view(np.float64)
    points = np.arange(size).reshape(radices[::-1]).T.flatten()
    tables = np.array(radices, np.intp), twiddles, points, np.argsort(points)
    return Axis(*tables, aligned_zeros(size * LANES))


def _lines(*shape: int) -> Array:
    """Rows of an odd number of lines, since many factors of 2 would crowd them in the cache."""
    return aligned_zeros(*shape[:-1], LANES * (-(-shape[-1] // LANES) | 1))


def _columns(floats: int, part: int, parts: int) -> Range:
    """In whole lines, which threads then do not share."""
    first, stop = shares(-(-floats // LANES), parts)[part]
    return LANES * first, min(LANES * stop, floats)


def _lift(
    bands: Bands,
    sizes: list[int],
    fields: int,
    shift: float = 0.0,
    gain: float = 1.0,
    mobilities: Sequence[float] = (1.0, 1.0),
) -> Lift:
    """For a grid that starts at the angle `shift` along the outer axis."""
    *axes, last = (0, 0, *bands)[-3:]
    outer_k, middle_k = (np.arange(-band, band + 1) for band in axes)
    outer = np.array([1j * mobilities[0] * outer_k, outer_k**0]) * np.exp(1j * shift * outer_k)
    middle = gain * np.array([middle_k**0, 1j * mobilities[1] * middle_k, middle_k**0])
    factors = outer[-fields:].view(np.float64), middle[-fields:].view(np.float64)
    length, groups = 2 * last + 2, min(fields, 2) * (len(bands) == 3)
    planes = _lines(groups, sizes[0], len(middle_k) * length)
    return Lift(*factors, length, planes, _lines(fields, sizes[1], length), (0, length))


def _convolution(last: int, band: int, domain: Torus, terms: Terms, columns: Range) -> Convolution:
    turns = aligned_zeros(round_up(2 * last + 2, LANES))
    turns[: 2 * last + 2] = np.repeat(np.arange(last + 1) * domain._scales[-1] ** 2, 2)
    scratch = aligned_zeros(turns.size + 2 * padded_size(2 * band)), np.zeros(2 * band + 2)
    return Convolution(band, turns, terms.growth, *columns, *scratch)


def _on_grid(share: Share, rows: Task, *boxes: Array) -> None:
    """`lifted_products` for a box, with `rows` in place of the convolution."""
    lifted_products(share, lifts.OUTER_UP, (0, 0), *boxes)
    for plane in range(share.outer.points.size):
        lifted_products(share, lifts.MIDDLE_UP, (plane, plane + 1), *boxes)
        rows(*_rows_of(share))
        lifted_products(share, lifts.MIDDLE_DOWN, (plane, plane + 1), *boxes)
    lifted_products(share, lifts.OUTER_DOWN, (0, 0), *boxes)


def _rows_of(share: Share) -> tuple[Array, Array, Array]:
    return share.density.rows, share.potentials.rows, share.fluxes.rows


class _Lifting:
    """The grid, and how threads share it."""

    def __init__(
        self, lasts: Bands, bands: Bands, domain: Torus, terms: Terms, is_banded: bool
    ) -> None:
        self._lasts, self._bands, self._domain, self._terms = lasts, bands, domain, terms
        reach = spectra.most(lasts, bands) if terms.needs_logarithm else bands
        leasts = [1, 1, *(2 * a + b + 1 for a, b in zip(lasts, reach, strict=True))][-3:-1]
        worth = _WORTH_A_THREAD * (_BANDED_PLANE if is_banded and domain.dim == 2 else 1)
        useful = max(1, math.prod(leasts) * lasts[-1] // worth)
        is_split = domain.dim == 3 and useful > 1
        self._sizes = [_quick_size(leasts[0], 1 + is_split), _quick_size(leasts[1], 1)]
        self.threads = min(available(), useful, self._sizes[domain.dim < 3])
        if domain.dim == 3:
            most = min(self.threads, _MOST_GRIDS)
            self.threads = max(n for n in range(1, most + 1) if self._sizes[0] % n == 0)
        self._rows: list[Task] = []
        self._gain = 1 / math.prod(self._sizes)
        if not is_banded:
            from .grid_rows import GridRows  # importing pyFFTW takes longer than most runs

            count = self._sizes[1]
            ranges = [(0, count)] * self.threads if domain.dim == 3 else shares(count, self.threads)
            rows = [GridRows(lasts[-1], bands[-1], domain, terms, *own) for own in ranges]
            self._rows, self._gain = list(rows), self._gain / rows[0].size

    def share(self, part: int = 0, parts: int = 1) -> Share:
        """Of the planes, every `parts`-th."""
        lasts, bands, domain = self._lasts, self._bands, self._domain
        sizes, shift = [self._sizes[0] // parts, self._sizes[1]], TWO_PI * part / self._sizes[0]
        mobilities = [1.0, 1.0, *domain._scales**2][-3:-1]
        return Share(
            _axis(sizes[0]),
            _axis(sizes[1]),
            _lift(lasts, sizes, 1, shift),
            _lift(bands, sizes, domain.dim, shift),
            _lift(lasts, sizes, domain.dim, -shift, self._gain, mobilities),
            _convolution(lasts[-1], bands[-1], domain, self._terms, (0, 2 * lasts[-1] + 2)),
        )

    def by_planes(self, size: int) -> Products:
        """For flat boxes of this size."""
        parts = [self.share(part, self.threads) for part in range(self.threads)]
        planes, others = (0, parts[0].outer.points.size), aligned_zeros(len(parts) - 1, size)
        tasks = [partial(_on_grid, *pair) for pair in zip(parts, self._rows, strict=False)] or [
            partial(lifted_products, share, lifts.EVERY_PHASE, planes) for share in parts
        ]

        def products(y: Array, potential: Array, out: Array) -> None:
            pairs = zip(tasks, [out, *others], strict=True)
            together(*[partial(task, y, potential, own) for task, own in pairs])
            for other in others:
                out += other

        return products

    def by_columns(self) -> Products:
        whole, parts = self.share(), []
        for part in range(self.threads):
            density, potentials, fluxes = (
                lift._replace(columns=_columns(lift.length, part, self.threads))
                for lift in (whole.density, whole.potentials, whole.fluxes)
            )
            rows = _convolution(
                self._lasts[-1], self._bands[-1], self._domain, self._terms, fluxes.columns
            )
            parts.append(
                Share(whole.outer, _axis(self._sizes[1]), density, potentials, fluxes, rows)
            )
        on_grid = [partial(rows, *_rows_of(whole)) for rows in self._rows]
        rest = lifts.MIDDLE_DOWN + (0 if on_grid else lifts.CONVOLVE)

        def products(*boxes: Array) -> None:
            together(*[partial(lifted_products, s, lifts.MIDDLE_UP, (0, 1), *boxes) for s in parts])
            if on_grid:
                together(*on_grid)
            together(*[partial(lifted_products, s, rest, (0, 1), *boxes) for s in parts])

        return products


def lifted_dynamics(
    field: Field | ToeplitzField,
    layout: Layout,
    lasts: Bands,
    bands: Bands,
    domain: Torus,
    terms: Terms,
    is_banded: bool,
) -> Dynamics:
    """For ρ with wavenumbers up to `lasts`, and V with wavenumbers up to `bands`."""
    lifting = _Lifting(lasts, bands, domain, terms, is_banded)
    if lifting.threads == 1 and is_banded and isinstance(field, Field):
        share, potential = lifting.share(), aligned_zeros(layout.cut.size)
        address = address_of(lifted_products, share, 0, (0, 0), *[potential] * 3)
        return LiftedDynamics(field, layout, share, address, terms.birth_share, potential)
    size = padded_size(layout.size)
    products = lifting.by_planes(size) if domain.dim == 3 else lifting.by_columns()
    return Galerkin(field, products, layout, terms.birth_share)
