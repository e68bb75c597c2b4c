"""Packed parse forests, and their best derivations and sentences."""
