"""All that calls a solver, and the units in which it does so."""
