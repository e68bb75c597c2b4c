"""Random lattices and models, and brute-force reference implementations."""

import itertools
import json
import math

import numpy as np
from hypothesis import strategies as st

from semlat.lattice import END, Graph, build_lattice

WORDS = ["", "a", "b", "c", "d"]
seeds = st.integers(0, 2**32 - 1)


def build_random_lattice(seed, words=WORDS, states=7, id="utt"):
    """Build a lattice with shuffled arcs and states, epsilons, parallel arcs and a dead end."""
    random = np.random.default_rng(seed)
    state_count = int(random.integers(2, states + 1))
    arcs = [(state, state + 1) for state in range(state_count - 1)]
    arcs += [
        sorted(random.choice(state_count, 2, replace=False))
        for _ in range(random.integers(2 * state_count))
    ]
    arcs.append((0, state_count))
    source, target = np.array(arcs)[random.permutation(len(arcs))].T
    times = np.sort(random.choice(300, state_count + 1, replace=False)) / 100
    times -= times[0]
    state_ids = random.permutation(state_count + 1) * 3
    graph = Graph(
        start=state_ids[0],
        source=state_ids[source],
        target=np.where(target == state_count - 1, END, state_ids[target]),
        label=random.integers(len(words), size=len(arcs)),
        vocabulary=words,
        scores={
            name: -random.exponential(scale, len(arcs)).round(3) - 0.001
            for name, scale in (("acoustic", 20), ("lm", 2))
        },
        arc_times=(times[source], times[target]),
    )
    return build_lattice(id, graph, {"acoustic": 0.1, "lm": 1.0})


def enumerate_paths(lattice, state=0):
    if state == lattice.num_states - 1:
        return [[]]
    arcs = np.flatnonzero(lattice.source == state).tolist()
    return [[arc, *rest] for arc in arcs for rest in enumerate_paths(lattice, lattice.target[arc])]


def compute_sentence_scores(lattice, column=None):
    """Return each word sequence's best total, or the sum of `column` along that best path."""
    totals = lattice.totals
    best = {}
    for path in sorted(enumerate_paths(lattice), key=lambda path: totals[path].sum()):
        values = totals if column is None else lattice.scores[column]
        best[" ".join(lattice.words(np.array(path)))] = values[path].sum()
    return best


def compute_edit_distance(first, second):
    if not first or not second:
        return len(first) + len(second)
    if first[0] == second[0]:
        return compute_edit_distance(first[1:], second[1:])
    suffix_pairs = ((first[1:], second), (first, second[1:]), (first[1:], second[1:]))
    return 1 + min(compute_edit_distance(*pair) for pair in suffix_pairs)


def build_random_ngrams(seed, order):
    """Map n-grams to (log10 probability, back-off). Prefixes and suffixes may be missing."""
    random = np.random.default_rng(seed)
    table = {}
    for length in range(1, order + 1):
        for words in itertools.product(["<s>", "a", "b", "c", "d", "</s>"], repeat=length):
            is_valid = "<s>" not in words[1:] and "</s>" not in words[:-1]
            if is_valid and (length == 1 or random.random() < 0.4):
                backoff = random.choice([0, -random.random()]) if length < order else 0
                table[words] = (round(-2 * random.random() - 0.01, 4), round(backoff, 4))
    return table


def format_arpa(table):
    orders = {
        length: [words for words in table if len(words) == length]
        for length in range(1, max(map(len, table)) + 1)
    }
    lines = ["\\data\\", *(f"ngram {length}={len(ngrams)}" for length, ngrams in orders.items())]
    for length, ngrams in orders.items():
        lines += ["", f"\\{length}-grams:"]
        lines += [
            f"{table[words][0]}\t{' '.join(words)}\t{table[words][1] or ''}" for words in ngrams
        ]
    return "\n".join([*lines, "", "\\end\\", ""])


def compute_backoff_score(table, sentence):
    def compute_log10(history, word):
        if (*history, word) in table:
            return table[(*history, word)][0]
        return table.get(history, (0, 0))[1] + compute_log10(history[1:], word)

    words = ("<s>", *sentence.split(), "</s>")
    return math.log(10) * sum(
        compute_log10(words[:index], words[index]) for index in range(1, len(words))
    )


def format_nbest_line(id, *hypotheses):
    """Each hypothesis is a text, or a text and its score."""
    entries = [
        {"text": entry} if isinstance(entry, str) else {"text": entry[0], "score": entry[1]}
        for entry in hypotheses
    ]
    return json.dumps({"id": id, "hypotheses": entries}) + "\n"


def build_confusion_network(*positions):
    """Build a lattice with no scores from one list of alternative words per position."""
    source = np.repeat(np.arange(len(positions)), [len(alternatives) for alternatives in positions])
    target = np.where(source == len(positions) - 1, END, source + 1)
    words = [word for alternatives in positions for word in alternatives]
    return build_lattice("u", Graph(0, source, target, np.arange(len(words)), words, {}), {})
