"""Mean-field networks: particles in parameter space, of any dimension."""
