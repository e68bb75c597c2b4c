"""Applying a grammar to text, lattices and frames."""
