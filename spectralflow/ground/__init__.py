"""Ground states by variational Monte Carlo: the paper's section 3.3."""
