"""Between boxes of coefficients and the rows of `rows`, one plane of the grid at a time.

A box has an outer, a middle and a last axis. A plane has no outer axis, and on a line the middle
axis has one point.
"""

from typing import NamedTuple

from .columns import Axis, Range, to_grid, to_modes
from .field import Field, apply_field
from .indirect import call_at
from .jit import Array, kernel, subroutine
from .rows import Convolution, Layout, banded_rows, box_tail, cut_box
from .spectral import restore_mass

# The phases of `lifted_products`, in order. They add up to a choice of several.
OUTER_UP, MIDDLE_UP, CONVOLVE, MIDDLE_DOWN, OUTER_DOWN = 1, 2, 4, 8, 16
EVERY_PHASE = 31


class Lift(NamedTuple):
    """Of a function, after any slopes of it along the outer and the middle axis.

    The last two fields differ only along the middle axis, so they share a group of planes.
    """

    outer: Array  # [group, outer k and float]: the factors of the coefficients
    middle: Array  # [field, middle k and float]
    length: int  # the floats in a row of the box
    planes: Array  # [group, outer point, middle k and float]; empty if there is no outer axis
    rows: Array  # [field, middle point, float], of one plane
    columns: Range  # of those rows, the ones to transform


class Share(NamedTuple):
    """One thread's part of the work: every few planes of a box, or some columns of a plane."""

    outer: Axis
    middle: Axis
    density: Lift
    potentials: Lift
    fluxes: Lift
    convolution: Convolution


@subroutine
def _along_outer(axis: Axis, lift: Lift, box: Array, back: bool) -> None:
    groups, points, width = lift.planes.shape
    floats = lift.middle.shape[1] // 2 * lift.length
    for group in range(groups):
        grid = lift.planes.reshape(lift.planes.size), group * points * width, width
        if back:
            to_modes(axis, (box, 0, floats), lift.outer[group], grid, (0, floats), group > 0)
        else:
            to_grid(axis, (box, 0, floats), lift.outer[group], grid, (0, floats))


@subroutine
def _along_middle(axis: Axis, lift: Lift, box: Array, plane: int, back: bool) -> None:
    (groups, planes, size), (fields, points, width) = lift.planes.shape, lift.rows.shape
    spectra = lift.planes.reshape(lift.planes.size) if groups else box
    for field in range(fields):
        start = (min(field, groups - 1) * planes + plane) * size if groups else 0
        modes, factors = (spectra, start, lift.length), lift.middle[field]
        grid = lift.rows.reshape(lift.rows.size), field * points * width, width
        if back:
            to_modes(axis, modes, factors, grid, lift.columns, 0 < field == fields - 1)
        else:
            to_grid(axis, modes, factors, grid, lift.columns)


@kernel
def lifted_products(
    share: Share, phases: int, planes: Range, y: Array, potential: Array, out: Array
) -> None:
    """Some phases, on some planes, of writing the coefficients of ∇·(ρ∇V) − growth·ρV."""
    outer, middle, density, potentials, fluxes, convolution = share
    if phases & OUTER_UP:
        _along_outer(outer, density, y, False)
        _along_outer(outer, potentials, potential, False)
    for plane in range(planes[0], planes[1]):
        if phases & MIDDLE_UP:
            _along_middle(middle, density, y, plane, False)
            _along_middle(middle, potentials, potential, plane, False)
        if phases & CONVOLVE:
            banded_rows(convolution, density.rows[0], potentials.rows, fluxes.rows)
        if phases & MIDDLE_DOWN:
            _along_middle(middle, fluxes, out, plane, True)
    if phases & OUTER_DOWN:
        _along_outer(outer, fluxes, out, True)


class LiftedDynamics(NamedTuple):
    """For one thread and a convolution along the last axis."""

    field: Field
    layout: Layout
    share: Share
    products: int  # the address of `lifted_products`
    birth_share: float
    potential: Array  # scratch

    def rate(self, y: Array, out: Array) -> float:
        field, layout, planes = self.field, self.layout, (0, self.share.outer.points.size)
        cut_box(layout, y)
        energy = apply_field(field, layout.cut if layout.shared else y, self.potential)
        call_at(self.products, (self.share, EVERY_PHASE, planes, y, self.potential, out))
        for i in range(layout.size, out.size):
            out[i] = 0.0
        restore_mass(y, layout.mean, self.birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        return box_tail(self.layout, y)
