"""A subset of W3C's Semantic Interpretation for Speech Recognition (SISR) 1.0."""
