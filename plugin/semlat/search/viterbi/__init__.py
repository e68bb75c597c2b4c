"""Viterbi beam search over a finite-state grammar."""
