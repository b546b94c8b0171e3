"""Golub and Kahan's reduction to an upper bidiagonal matrix B, and shifted solves with BᵀB.

Step k takes one pass over the rows from k on. It applies the last step's two reflections, and sums
what the next two need. Columns beyond the `rank` are sides, reflected from the left only.
"""

import math

from .jit import Array, FloatArray, inline, kernel
from .simd import BLOCK, Vector, full_like, item, load, store, total
from .triangle import LINE, NEGLIGIBLE

GROUP = 4  # rows that are swept together; the matrix has as many rows of zeros below it
# The rows of `vectors`. The left reflection subtracts multiples of LEFT from the rows, and the
# right one is I − RIGHT·RIGHTᵀ. Each thread then has a row of sums.
LEFT, RIGHT, DIAGONAL, ABOVE, SUMS = range(5)


@inline
def _dot(a: Array, i: int, b: Array, j: int, start: int, stop: int) -> float:
    summed = full_like(load(a, 0, LINE), 0.0)
    for c in range(start, stop, LINE):
        summed += load(a, i + c, LINE) * load(b, j + c, LINE)
    return float(total(summed))


@inline
def _multiples(
    matrix: Array, vectors: Array, k: int, row: int, dot: Vector, overlap: float
) -> tuple[float, float, float]:
    """How much of LEFT and of RIGHT a row loses, and its new entry in column k."""
    left = item(matrix, row + k - 1) if k else 0.0
    right = total(dot) - left * overlap
    return left, right, item(matrix, row + k) - left * vectors[LEFT, k] - right * vectors[RIGHT, k]


@kernel
def sweep(matrix: Array, vectors: Array, step: FloatArray, thread: int, threads: int) -> None:
    """Update a thread's rows, and sum them with their entries in column k = step[0] as weights."""
    k, stride = step[0], matrix.shape[1]
    first, groups = k // LINE * LINE, (len(matrix) - 1 - k) // GROUP
    start, stop = groups * thread // threads, groups * (thread + 1) // threads
    right, sums = RIGHT * stride, (SUMS + thread) * stride
    overlap, squares = _dot(vectors, LEFT * stride, vectors, right, first, stride), 0.0
    zero = full_like(load(matrix, 0, LINE), 0.0)
    for j in range(first, stride, LINE):
        store(vectors, sums + j, zero)
    for group in range(start, stop):  # to and fro, so as to begin with what is still in cache
        i = k + GROUP * (group if k % 2 else start + stop - 1 - group)
        a = i * stride
        b, c, d = a + stride, a + 2 * stride, a + 3 * stride
        dot_a = dot_b = dot_c = dot_d = zero
        for j in range(first, stride, LINE):
            v = load(vectors, right + j, LINE)
            dot_a += load(matrix, a + j, LINE) * v
            dot_b += load(matrix, b + j, LINE) * v
            dot_c += load(matrix, c + j, LINE) * v
            dot_d += load(matrix, d + j, LINE) * v
        left_a, right_a, new_a = _multiples(matrix, vectors, k, a, dot_a, overlap)
        left_b, right_b, new_b = _multiples(matrix, vectors, k, b, dot_b, overlap)
        left_c, right_c, new_c = _multiples(matrix, vectors, k, c, dot_c, overlap)
        left_d, right_d, new_d = _multiples(matrix, vectors, k, d, dot_d, overlap)
        for j in range(first, stride, LINE):
            y, v = load(vectors, LEFT * stride + j, LINE), load(vectors, right + j, LINE)
            row_a = load(matrix, a + j, LINE) - left_a * y - right_a * v
            row_b = load(matrix, b + j, LINE) - left_b * y - right_b * v
            row_c = load(matrix, c + j, LINE) - left_c * y - right_c * v
            row_d = load(matrix, d + j, LINE) - left_d * y - right_d * v
            summed = load(vectors, sums + j, LINE) + new_a * row_a + new_b * row_b
            store(vectors, sums + j, summed + new_c * row_c + new_d * row_d)
            store(matrix, a + j, row_a)
            store(matrix, b + j, row_b)
            store(matrix, c + j, row_c)
            store(matrix, d + j, row_d)
        # The reflection is orthogonal only if it is made of these very numbers.
        matrix[i, k], matrix[i + 1, k], matrix[i + 2, k], matrix[i + 3, k] = (
            new_a,
            new_b,
            new_c,
            new_d,
        )
        squares += new_a * new_a + new_b * new_b + new_c * new_c + new_d * new_d
    vectors[SUMS + thread, k] = squares


@kernel
def turn(matrix: Array, vectors: Array, step: FloatArray, threads: int) -> None:
    """Make step k's reflections from the sums. Row k keeps the right one, and its final sides."""
    k, rank, stride = step[0], len(matrix) - GROUP, matrix.shape[1]
    row, step[0] = matrix[k], k + 1
    left, right, sums = vectors[LEFT], vectors[RIGHT], vectors[SUMS]
    first = k // LINE * LINE
    for thread in range(SUMS + 1, SUMS + threads):
        for j in range(first, stride, LINE):
            store(sums, j, load(sums, j, LINE) + load(vectors, thread * stride + j, LINE))
    if sums[k] < NEGLIGIBLE:
        left[:] = 0.0
    else:
        length = vectors[DIAGONAL, k] = -math.copysign(math.sqrt(sums[k]), row[k])
        inverse, weight = 1 / length, 1 / (row[k] - length)
        for j in range(first, stride, LINE):
            reflected = inverse * load(sums, j, LINE)
            store(left, j, weight * (load(row, j, LINE) - reflected))
            store(row, j, reflected)
    left[: k + 1] = right[: k + 1] = row[: k + 1] = 0.0
    for j in range(k + 1, rank):
        right[j] = row[j]
    scale, squares = 0.0, _dot(right, 0, right, 0, first, stride)
    if not squares < NEGLIGIBLE:
        length = vectors[ABOVE, k] = -math.copysign(math.sqrt(squares), right[k + 1])
        right[k + 1] -= length
        scale = 1 / math.sqrt(-length * right[k + 1])
    for j in range(k + 1, rank):
        row[j] = right[j] = scale * right[j]


@kernel
def finish(matrix: Array, vectors: Array, step: FloatArray) -> None:
    """All the remaining steps."""
    while step[0] < len(matrix) - GROUP:
        sweep(matrix, vectors, step, 0, 1)
        turn(matrix, vectors, step, 1)


@kernel
def reflect_back(matrix: Array, x: Array, work: Array, start: int, stop: int) -> None:
    """Multiply these columns of x by the product of the right reflections."""
    rank, width = x.shape
    for column in range(start, stop, BLOCK):
        own = work[column * rank :]  # in which the block is contiguous, and far from other threads
        for j in range(rank):
            store(own, j * BLOCK, load(x, j * width + column, BLOCK))
        dot = zero = full_like(load(x, 0, BLOCK), 0.0)
        for k in range(rank - 1, -1, -1):  # apply one reflection, and take the next one's dot
            row, following = k * matrix.shape[1], max(k - 1, 0) * matrix.shape[1]
            even, odd = item(matrix, following + k) * load(own, k * BLOCK, BLOCK), zero
            for j in range(k + 1, rank):  # two sums in turn, to hide their latency
                entry = load(own, j * BLOCK, BLOCK) - item(matrix, row + j) * dot
                store(own, j * BLOCK, entry)
                even, odd = odd, even + item(matrix, following + j) * entry
            dot = even + odd
        for j in range(rank):
            store(x, j * width + column, load(own, j * BLOCK, BLOCK))


@kernel
def add_resolvents(
    bands: Array, c: Array, f: Array, poles: Array, work: Array, out: Array, start: int, stop: int
) -> None:
    """Add the real part of Σ w·(BᵀB + z)⁻¹·(Bᵀc + f) to these columns of `out`.

    `bands` has B's diagonal and the entries above it. `poles` is [pole, part, column], with the
    real and imaginary parts of z and then of w. Elimination in the differential form never
    subtracts large squares, and so is as accurate for small singular values as for large ones.
    """
    rank, width = out.shape
    for column in range(start, stop, BLOCK):
        for pole in range(column, poles.size, 4 * width):
            z_re, z_im = load(poles, pole, BLOCK), load(poles, pole + width, BLOCK)
            s_re, s_im = z_re, z_im  # the pivot, less d²
            h_re = h_im = x_re = x_im = full_like(z_re, 0.0)  # the right-hand side, less d·c
            for k in range(rank):
                d, e, at = bands[0, k], bands[1, k], (column * rank + k * BLOCK) * 4
                side = load(c, k * width + column, BLOCK)
                h_re += load(f, k * width + column, BLOCK)
                pivot = s_re + d * d
                inverse = 1.0 / (pivot * pivot + s_im * s_im)
                p_re, p_im = pivot * inverse, -1.0 * s_im * inverse
                store(work, at, p_re)
                store(work, at + BLOCK, p_im)
                store(work, at + 2 * BLOCK, d * side + h_re)
                store(work, at + 3 * BLOCK, h_im)
                h_re, h_im = _times(
                    e * p_re, e * p_im, s_re * side - d * h_re, s_im * side - d * h_im
                )
                s_re, s_im = _times(p_re, p_im, s_re, s_im)
                s_re, s_im = e * e * s_re + z_re, e * e * s_im + z_im
            w_re, w_im = load(poles, pole + 2 * width, BLOCK), load(poles, pole + 3 * width, BLOCK)
            for k in range(rank - 1, -1, -1):
                link, at = bands[0, k] * bands[1, k], (column * rank + k * BLOCK) * 4
                g_re = load(work, at + 2 * BLOCK, BLOCK) - link * x_re
                g_im = load(work, at + 3 * BLOCK, BLOCK) - link * x_im
                x_re, x_im = _times(
                    load(work, at, BLOCK), load(work, at + BLOCK, BLOCK), g_re, g_im
                )
                place = k * width + column
                store(out, place, load(out, place, BLOCK) + (w_re * x_re - w_im * x_im))


@inline
def _times(a_re: Vector, a_im: Vector, b_re: Vector, b_im: Vector) -> tuple[Vector, Vector]:
    return a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re
