"""Numba kernels: arrays in, arrays out, no checks and no I/O.

Arrays are contiguous, and those read in vectors are padded to a multiple of `simd.BLOCK`.
Complex numbers are stored as (real, imaginary) pairs of floats. No kernel allocates.
"""
