"""Kernel flows on the circle [0, 2π). Fourier coefficients are ĉ(k) = ∫c·exp(−ikw)dw/2π."""
