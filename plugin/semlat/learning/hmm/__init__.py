"""Training HMM acoustic models from labelled recordings."""
