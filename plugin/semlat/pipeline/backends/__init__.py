"""One adapter for each kind of acoustic model, from samples to lattices."""
