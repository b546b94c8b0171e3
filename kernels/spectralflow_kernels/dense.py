"""The Galerkin right-hand side in two or three dimensions, with matrices in place of FFTs.

The rows are those of `rows`. Each axis but the last is first folded: wavenumber k then holds the
coefficient of cos kw, and −k that of sin kw, so that real matrices take it to the grid and back.
A plane is a box whose outer axis has one wavenumber and one point.
"""

from typing import NamedTuple

from .field import Field, apply_field
from .indirect import call_at
from .jit import Array, inline, kernel, subroutine
from .rows import LANES, Convolution, Layout, banded_rows, box_tail, cut_box
from .simd import load, store
from .spectral import restore_mass, times_i


class Lift(NamedTuple):
    """The stages between a box and the rows of its fields, and the matrices between the stages.

    The last two fields differ only along the middle axis, so they share a group of planes.
    """

    box: Array  # [outer k, middle k, float], padded to whole lines
    outer: Array  # [group and outer point, outer k]
    planes: Array  # [group, outer point, middle k, float]
    middle: Array  # [field, middle point, middle k]
    rows: Array  # [field, middle point, float], of one plane
    length: int  # the floats in a row that are not padding
    multiply: int  # the address of `product.multiply`


class Slab(NamedTuple):
    """Some points of the grid, or all."""

    density: Lift
    potentials: Lift
    fluxes: Lift
    convolution: Convolution


@subroutine
def _fold(box: Array, back: bool) -> None:
    """Along both axes, turn ĉ(±k) into ĉ(k) + ĉ(−k) and i·(ĉ(k) − ĉ(−k)), or `back` twice over."""
    outer, middle, width = box.shape
    for lines, count, stride in (1, outer, middle * width), (outer, middle, width):
        for line in range(lines):
            centre = (line * count + count // 2) * stride
            for gap in range(stride, (count // 2 + 1) * stride, stride):
                for i in range(centre, centre + stride, LANES):
                    above, below = load(box, i + gap, LANES), load(box, i - gap, LANES)
                    if back:
                        above, below = above - times_i(below), above + times_i(below)
                    else:
                        above, below = above + below, times_i(above - below)
                    store(box, i + gap, above)
                    store(box, i - gap, below)


@subroutine
def _copy_rows(lift: Lift, flat: Array, back: bool) -> None:
    """From a box with no padding to the lift's, or `back`."""
    outer, middle, width = lift.box.shape
    box, length = lift.box.reshape(lift.box.size), lift.length
    source, out = (box, flat) if back else (flat, box)
    whole = length // LANES * LANES
    for row in range(outer * middle):
        read, write = (row * width, row * length) if back else (row * length, row * width)
        for i in range(0, whole, LANES):
            store(out, write + i, load(source, read + i, LANES))
        for i in range(whole, length, 2):
            store(out, write + i, load(source, read + i, 2))


@inline
def _product(
    lift: Lift, matrix: Array, lines: Array, out: Array, width: int, back: bool, add: bool
) -> None:
    """Multiply rows of `width` floats by a matrix, or if `back` by its transpose."""
    points, modes = matrix.shape
    depth, rows, down, across = (points, modes, 1, modes) if back else (modes, points, modes, 1)
    scalars = matrix.reshape(matrix.size), 0, down, across
    given = lines.reshape(lines.size), 0, width, LANES
    result = out.reshape(out.size), 0, width, LANES
    call_at(lift.multiply, (depth, scalars, given, result, rows, width // LANES, add))


@subroutine
def _along_outer(lift: Lift, back: bool) -> None:
    _, middle, width = lift.box.shape
    box, planes = lift.box.reshape(lift.box.size), lift.planes.reshape(lift.planes.size)
    source, out = (planes, box) if back else (box, planes)
    _product(lift, lift.outer, source, out, middle * width, back, False)


@subroutine
def _along_middle(lift: Lift, plane: int, back: bool) -> None:
    groups = lift.planes.shape[0]
    for field in range(lift.rows.shape[0]):
        spectrum, rows = lift.planes[min(field, groups - 1), plane], lift.rows[field]
        source, out = (rows, spectrum) if back else (spectrum, rows)
        add = back and field >= groups
        _product(lift, lift.middle[field], source, out, rows.shape[1], back, add)


@kernel
def dense_rate(slab: Slab, y: Array, potential: Array, out: Array) -> None:
    """Write the slab's part of ∇·(ρ∇V) − growth·ρV."""
    density, potentials, fluxes, convolution = slab
    for lift, source in (density, y), (potentials, potential):
        _copy_rows(lift, source, False)
        _fold(lift.box, False)
        _along_outer(lift, False)
    for plane in range(density.planes.shape[1]):
        for lift in density, potentials:
            _along_middle(lift, plane, False)
        banded_rows(convolution, density.rows[0], potentials.rows, fluxes.rows)
        _along_middle(fluxes, plane, True)
    _along_outer(fluxes, True)
    _fold(fluxes.box, True)
    _copy_rows(fluxes, out, True)


class DenseDynamics(NamedTuple):
    field: Field
    layout: Layout
    slab: Slab
    products: int  # the address of `dense_rate`
    birth_share: float
    potential: Array  # scratch

    def rate(self, y: Array, out: Array) -> float:
        field, layout = self.field, self.layout
        cut_box(layout, y)
        energy = apply_field(field, layout.cut if layout.shared else y, self.potential)
        call_at(self.products, (self.slab, y, self.potential, out))
        for i in range(layout.size, out.size):
            out[i] = 0.0
        restore_mass(y, layout.mean, self.birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        return box_tail(self.layout, y)
