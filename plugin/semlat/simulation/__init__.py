"""A recogniser without audio: from text to noisy phonemes, and from those to lattices."""
