"""Semilinear parabolic PDEs by Deep BSDE: section 3.4."""
