"""Scoring a model's tokens one step at a time, inside any beam search."""
