"""Dictionary meaning, and the scores that it gives a lattice."""
