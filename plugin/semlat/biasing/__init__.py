"""Contextual biasing: correct names and rare words in any recogniser's output from a term list."""
