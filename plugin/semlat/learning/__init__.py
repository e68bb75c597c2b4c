"""Training of grammars, HMM acoustic models and phone channels."""
