"""Earley's chart parser, over words, lattices and frames."""
