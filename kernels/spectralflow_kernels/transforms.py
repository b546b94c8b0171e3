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
from .spectral import NEGLIGIBLE, restore_mass, spectral_tail, times_i


class Grid(NamedTuple):
    """For ρ with wavenumbers up to `last` and V up to `band`: exact if size ≥ 2·last + band."""

    size: int
    band: int
    last: int
    reaction: float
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
def _second_factor(grid: Grid, potential: Array, i: int, derivative: bool) -> Vector:
    """A block of i times the coefficients of ∂V, or of V."""
    block = load(potential, i, BLOCK)
    return conjugate(block * load(grid.rotation, i, BLOCK)) if derivative else times_i(block)


@inline
def _multiply(grid: Grid, y: Array, potential: Array, derivative: bool) -> float:
    """Leave the coefficients of ρ·∂V or ρ·V in `grid.second`, divided by the number returned.

    One complex transform of ρ + i·V/scale gives both factors. The scale keeps the rounding errors
    of ρ from swamping a small V.
    """
    size, band, last, spectrum, result = grid.size, grid.band, grid.last, grid.first, grid.second
    peak = full_like(load(y, 0, BLOCK), 0.0)
    for i in range(0, y.size, BLOCK):
        sizes = absolute(_second_factor(grid, potential, i, derivative))
        peak = where_less(peak, sizes, sizes, peak)
    scale: float = largest(peak) / y[0]
    inverse = 1 / scale if scale > NEGLIGIBLE else 0.0

    for i in range(0, y.size, BLOCK):
        factor = inverse * _second_factor(grid, potential, i, derivative)
        store(spectrum, i, load(y, i, BLOCK) + factor)
    for i in range(y.size, max(y.size + BLOCK, 2 * size - y.size + BLOCK), BLOCK):
        store(spectrum, i, full_like(peak, 0.0))
    for i in range(0, y.size, BLOCK):  # the negative wavenumbers; 0 falls into the spare block
        factor = inverse * _second_factor(grid, potential, i, derivative)
        mirrored = reverse_pairs(conjugate(load(y, i, BLOCK) - factor))
        place = 2 * size + 2 - BLOCK - i
        if place < y.size:  # on a half grid they overlap the positive ones
            mirrored += load(spectrum, place, BLOCK)
        store(spectrum, place, mirrored)

    _call(grid.to_grid)
    for i in range(size):
        spectrum[i] = result[2 * i] * result[2 * i + 1]
    _call(grid.to_modes)

    for j in range(size + 2, 2 * last + 2, 2):  # a half grid's wavenumbers past its Nyquist
        store(result, j, conjugate(load(result, 2 * size - j, 2)))
    # On the least grid just one term aliases. Removing it lets 2ⁿ + 1 modes use 3·2ⁿ⁻¹ points.
    if size == 2 * last + band:
        alias = complex(y[2 * last], y[2 * last + 1]) * (size * inverse)
        alias *= complex(potential[2 * band], potential[2 * band + 1])
        alias *= complex(0, band) if derivative else complex(1, 0)
        result[2 * last] -= alias.real
        result[2 * last + 1] += alias.imag
    return scale / size


@kernel
def grid_rate(grid: Grid, y: Array, potential: Array, out: Array) -> None:
    """Write ∂(ρ ∂V)/∂w − reaction·ρV into `out`."""
    for term in range(2 if grid.reaction > 0 else 1):
        scale, product = _multiply(grid, y, potential, term == 0), grid.second
        if term == 0:
            for i in range(0, out.size, BLOCK):
                turned = load(grid.rotation, i, BLOCK) * swap_pairs(load(product, i, BLOCK))
                store(out, i, scale * turned)
        else:
            for i in range(2 * grid.last + 2):
                out[i] -= grid.reaction * scale * product[i]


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
    birth_share: float
    tail_first: int
    potential: Array  # scratch

    def rate(self, y: Array, out: Array) -> float:
        field = self.field
        energy = apply_field(field, y, self.potential)
        grid_rate(self.grid, y, self.potential, out)
        restore_mass(y, 0, self.birth_share, out)
        return energy

    def tail(self, y: Array) -> float:
        return spectral_tail(y, self.tail_first, self.grid.last)
