"""Acoustic front ends: from audio to emissions, hypotheses or lattices."""
