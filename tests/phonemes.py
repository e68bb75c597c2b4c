"""A toy lexicon with five phones, and a reference implementation of channel alignment."""

import functools
import math

import numpy as np

from semlat.phonetics.channel import Channel
from semlat.phonetics.pronunciations import Pronunciations

PHONES = ["k", "t", "a", "o", "s"]
LEXICON = {
    "cat": ["k a t"],
    "kat": ["k a t"],
    "cot": ["k o t"],
    "cats": ["k a t s"],
    "a": ["a", "o"],
    "at": ["a t"],
    "sack": ["s a k"],
    "sock": ["s o k"],
    "tot": ["t o t"],
    "stock": ["s t o k"],
    "toss": ["t o s"],
    "so": ["s o"],
    "attack": ["a t a k"],
    "task": ["t a s k"],
}


def build_toy_lexicon():
    return Pronunciations(
        {word: [variant.split() for variant in variants] for word, variants in LEXICON.items()}
    )


def build_toy_channel(seed=0, noise=0.25):
    size = len(PHONES) + 1
    errors = np.random.default_rng(seed).dirichlet(np.full(size, 2.0), size)
    table = (1 - noise) * np.eye(size) + noise * errors
    table[0] = (table[0] + 2 * np.eye(size)[0]) / 3
    return Channel(PHONES, table)


def compute_alignment_score(channel, reference, observed, leading_insertions=True):
    """Return the best edit sequence's log probability. Each reference phone also scores the
    end of the insertions before it.
    """
    reference = channel.encode(reference)
    observed = channel.encode(observed)
    table = np.log(channel.table)

    @functools.cache
    def score_prefixes(i, j):
        options = [0.0 if i == j == 0 else -math.inf]
        if i:
            options.append(score_prefixes(i - 1, j) + table[reference[i - 1], 0] + table[0, 0])
        if j and (i or leading_insertions):
            options.append(score_prefixes(i, j - 1) + table[0, observed[j - 1]])
        if i and j:
            options.append(
                score_prefixes(i - 1, j - 1)
                + table[reference[i - 1], observed[j - 1]]
                + table[0, 0]
            )
        return max(options)

    return score_prefixes(len(reference), len(observed))
