"""Applying a grammar to a recogniser's output, and accepting or rejecting its sentence."""
