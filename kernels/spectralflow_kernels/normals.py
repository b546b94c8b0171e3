"""Random numbers from a counter, many times faster than NumPy's, and the same on any threads.

They have single precision, which is far finer than the error of any mean over them. Each
multiply-add is explicitly fused, so that all processors round them alike.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from . import approximations as fits
from .jit import FloatArray, inline, kernel
from .runs import store_run
from .simd import (
    BLOCK,
    Vector,
    VectorType,
    broadcast,
    full_like,
    fused,
    intrinsic,
    join_pairs,
    square_root,
)

_GOLDEN = 0x9E3779B97F4A7C15
_MIXERS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)
_ROOT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_SINGLES = VectorType(types.float32, BLOCK)


def _filled(like: Any, number: float) -> Any:
    return like.type([number] * BLOCK if isinstance(like.type, ir.VectorType) else number)


def _split_mix(builder: Any, key: Any, index: Any) -> Any:
    """SplitMix64's number at this index, or at each of a vector of them."""
    bits = builder.add(key, builder.mul(index, _filled(key, _GOLDEN)))
    for shift, factor in _MIXERS:
        bits = builder.xor(bits, builder.lshr(bits, _filled(key, shift)))
        bits = builder.mul(bits, _filled(key, factor))
    return bits


@intrinsic
def subkey(typing: Any, key: Any, index: Any) -> Any:
    """The key of an independent stream, for each index."""
    signature = types.int64(types.int64, types.int64)
    return signature, lambda _, builder, __, values: _split_mix(builder, *values)


@intrinsic
def uniform_pairs(typing: Any, key: Any, index: Any) -> Any:
    """Two vectors in (0, 1], from the halves of the `BLOCK` numbers from this index on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = VectorType(types.int64, BLOCK)
        keys, first = (broadcast(context, builder, value, types.int64, words) for value in values)
        bits = _split_mix(builder, keys, builder.add(first, first.type(list(range(BLOCK)))))
        halves = []
        for half in builder.lshr(bits, _filled(bits, 32)), bits:
            whole = builder.trunc(half, ir.VectorType(ir.IntType(32), BLOCK))
            floats = builder.uitofp(whole, context.get_value_type(_SINGLES))
            middle = builder.fadd(floats, _filled(floats, 0.5))
            halves.append(builder.fmul(middle, _filled(floats, 2.0**-32)))
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_SINGLES, 2)(types.int64, types.int64), lower


@intrinsic
def _octaves(typing: Any, x: Any) -> Any:
    """(n, m) with x = 2ⁿ·m and m between √½ and √2."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.VectorType(ir.IntType(32), BLOCK))
        floats, digits = values[0].type, _filled(bits, 23)
        n = builder.ashr(builder.sub(bits, _filled(bits, _ROOT_HALF_BITS)), digits)
        rest = builder.sub(bits, builder.shl(n, digits))
        parts = builder.sitofp(n, floats), builder.bitcast(rest, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_SINGLES, 2)(_SINGLES), lower


@inline
def _series(x: Vector, coefficients: Any) -> Vector:
    summed = full_like(x, coefficients[-1])
    for index in range(len(coefficients) - 2, -1, -1):
        summed = fused(summed, x, coefficients[index])
    return summed


@inline
def exponential(uniform: Vector) -> Vector:
    """−log of one of the `uniform_pairs`."""
    n, rest = _octaves(uniform)
    s = (1.0 - rest) / (1.0 + rest)
    return fused(s, _series(s * s, (2.0, 2 / 3, 2 / 5, 2 / 7)), n * -math.log(2))


@inline
def fill_normals(key: int, index: int, out: FloatArray, start: int, stop: int) -> None:
    """Between flat indices, by Box and Muller's transform of the pairs from this index on."""
    for place in range(start, stop, 2 * BLOCK):
        first, second = uniform_pairs(key, index + (place - start) // 2)
        diameter = square_root(8.0 * exponential(first))
        half = fused(second, math.pi, -math.pi / 2)  # of the angle
        cosine = _series(half * half, fits.COSINE_32)
        sine = half * _series(half * half, fits.SINE_32)
        pairs = join_pairs(diameter * fused(cosine, cosine, -0.5), diameter * sine * cosine)
        store_run(out, place, stop - place, pairs)


@kernel
def normals(key: int, before: int, out: FloatArray, first: int, last: int) -> None:
    """Numbers that depend on the key and their place alone, after `before` paths elsewhere.

    `out` is [step, path, entry], of which this fills the paths from `first` to `last`. `before` and
    `first` must be even.
    """
    steps, paths, width = out.shape
    for step in range(steps):
        start, stop = (step * paths + first) * width, (step * paths + last) * width
        fill_normals(subkey(key, step), (before + first) * width // 2, out, start, stop)
