"""The Galerkin right-hand side as a product on a grid, between two transforms.

The layout is that of `spectral`. The transforms are C functions with no arguments, which the
caller has bound to the grid's buffers.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from .field import Field, apply_field
from .jit import Array, inline, kernel
from .simd import (
    BLOCK,
    Vector,
    absolute,
    conjugate,
    full_like,
    intrinsic,
    largest,
    load,
    reverse_pairs,
    store,
    swap_pairs,
    where_less,
)
from .spectral import NEGLIGIBLE, spectral_tail


class Grid(NamedTuple):
    """For ρ with wavenumbers up to `last` and V up to `band`: exact if size ≥ 2·last + band."""

    size: int
    band: int
    last: int
    rotation: Array
    # Each holds `size` complex numbers and a spare block, and serves twice to stay in cache.
    first: Array
    second: Array
    to_grid: int  # the address of a backward complex transform from `first` to `second`
    to_modes: int  # and of a forward real one


@intrinsic
def _call(typing: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        procedure = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.inttoptr(values[0], procedure.as_pointer()), [])

    return types.void(address), lower


@inline
def _pack_factors(grid: Grid, y: Array, potential: Array) -> float:
    """Fill the spectrum of ρ + i·∂V/scale, so that one complex transform gives both factors.

    Returns the scale, which keeps the rounding errors of ρ from swamping a small ∂V.
    """
    rotation, spectrum, size = grid.rotation, grid.first, grid.size
    peak = full_like(load(y, 0, BLOCK), 0.0)
    for i in range(0, potential.size, BLOCK):
        slope = absolute(load(rotation, i, BLOCK) * load(potential, i, BLOCK))
        peak = where_less(peak, slope, slope, peak)
    scale: float = largest(peak) / y[0]
    inverse = 1 / scale if scale > NEGLIGIBLE else 0.0
    for i in range(0, y.size, BLOCK):
        slope = conjugate(load(potential, i, BLOCK) * load(rotation, i, BLOCK))
        store(spectrum, i, load(y, i, BLOCK) + inverse * slope)
    for i in range(y.size, max(y.size + BLOCK, 2 * size - y.size + BLOCK), BLOCK):
        store(spectrum, i, full_like(peak, 0.0))
    for i in range(0, y.size, BLOCK):  # the negative wavenumbers; 0 falls into the spare block
        slope = load(potential, i, BLOCK) * load(rotation, i, BLOCK)
        mirrored = reverse_pairs(conjugate(load(y, i, BLOCK)) - inverse * slope)
        place = 2 * size + 2 - BLOCK - i
        if place < y.size:  # on a half grid they overlap the positive ones
            mirrored += load(spectrum, place, BLOCK)
        store(spectrum, place, mirrored)
    return scale


@kernel
def grid_rate(grid: Grid, y: Array, potential: Array, out: Array) -> None:
    """Write ∂(ρ ∂V)/∂w into `out`."""
    size, band, last, rotation, flux, result, to_grid, to_modes = grid
    scale = _pack_factors(grid, y, potential) / size
    _call(to_grid)
    for i in range(size):
        flux[i] = result[2 * i] * result[2 * i + 1]
    _call(to_modes)
    for j in range(size + 2, 2 * last + 2, 2):  # a half grid's wavenumbers past its Nyquist
        store(result, j, conjugate(load(result, 2 * size - j, 2)))
    for i in range(0, out.size, BLOCK):
        store(out, i, scale * load(rotation, i, BLOCK) * swap_pairs(load(result, i, BLOCK)))
    # On the least grid just one term aliases. Removing it lets 2ⁿ + 1 modes use 3·2ⁿ⁻¹ points.
    if size == 2 * last + band:
        a, b, c, d = y[2 * last], y[2 * last + 1], potential[2 * band], potential[2 * band + 1]
        out[2 * last] -= last * band * (a * c - b * d)
        out[2 * last + 1] += last * band * (a * d + b * c)


@inline
def _shifted(values: Array, shift: Array, i: int, sign: float) -> Vector:
    """A block times exp(±ika), where the rows of `shift` hold (cos, cos) and (−sin, sin) of ka."""
    block, sines = load(values, i, BLOCK), load(shift, shift.shape[1] + i, BLOCK)
    return block * load(shift, i, BLOCK) + sign * sines * swap_pairs(block)


@kernel
def shifted_grid_rate(grid: Grid, shift: Array, y: Array, potential: Array, work: Array) -> None:
    """`grid_rate` on a shifted grid, left in the last of the three rows of `work`."""
    for i in range(0, y.size, BLOCK):
        store(work, i, _shifted(y, shift, i, 1.0))
        store(work, y.size + i, _shifted(potential, shift, i, 1.0))
    grid_rate(grid, work[0], work[1], work[2])


@kernel
def average_with_shifted(out: Array, shift: Array, shifted: Array) -> None:
    for i in range(0, out.size, BLOCK):
        store(out, i, 0.5 * (load(out, i, BLOCK) + _shifted(shifted, shift, i, -1.0)))


class GridDynamics(NamedTuple):
    field: Field
    grid: Grid
    tail_first: int
    potential: Array  # scratch

    def rate(self, y: Array, out: Array) -> float:
        field = self.field
        energy = apply_field(field.diagonal, field.matrix, field.offset, y, self.potential)
        grid_rate(self.grid, y, self.potential, out)
        return energy

    def tail(self, y: Array) -> float:
        return spectral_tail(y, self.tail_first, self.grid.last)
