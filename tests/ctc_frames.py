"""Synthetic logits of a CTC model."""

import numpy as np

LETTERS = ["<blk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]


def build_token_frames(tokens, *sequence, peak_logit=12.0):
    """Give each token two frames and a blank. A pair is a token and a close competitor."""
    rows = []
    for alternatives in sequence:
        row = np.zeros(len(tokens))
        for rank, token in enumerate(
            [alternatives] if isinstance(alternatives, str) else alternatives
        ):
            row[tokens.index(token)] = peak_logit - rank
        rows += [row, row, np.eye(len(tokens))[tokens.index("<blk>")] * peak_logit]
    return np.array(rows).reshape(-1, len(tokens))


def build_text_frames(text):
    return build_token_frames(LETTERS, *text.upper().replace(" ", "|"))


def build_silence_frames(seconds):
    return build_token_frames(LETTERS, *["<blk>"] * round(seconds / 0.06))
