"""The mapping between words and a speech model's tokens."""
