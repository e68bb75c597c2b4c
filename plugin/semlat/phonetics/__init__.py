"""Pronunciations, and the channel that models a recogniser's phone errors."""
