"""Small n-gram models from sentences, as baselines and first passes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from semlat.formats.ngrams import Ngrams, Order
from semlat.lattice.symbols import SENTENCE_END, SENTENCE_START

_Ngram = tuple[int, ...]


def estimate_ngrams(
    sentences: Iterable[Sequence[str]],
    order: int,
    vocabulary: Iterable[str] = (),
    discount: float = 0.75,
) -> Ngrams:
    """Estimate an interpolated Kneser-Ney model of `order` from `sentences`.

    Words of `vocabulary` that occur in no sentence get a non-zero probability.
    """
    ids = {
        word: id
        for id, word in enumerate(dict.fromkeys((SENTENCE_START, SENTENCE_END, *vocabulary)))
    }
    padded_sentences = [
        (0, *(ids.setdefault(word, len(ids)) for word in words), 1) for words in sentences
    ]
    counts = [Counter[_Ngram]() for _ in range(order + 1)]
    for words in padded_sentences:
        for end in range(2, len(words) + 1):
            ngram = words[max(end - order, 0) : end]
            counts[len(ngram)][ngram] += 1
    for length in range(order - 1, 0, -1):  # continuation counts
        counts[length].update(ngram[1:] for ngram in counts[length + 1])
    counts[1].update({(word,): 0 for word in ids.values()})

    probability: dict[_Ngram, float] = {(): 1 / (len(ids) - 1)}
    backoff: dict[_Ngram, float] = {}
    for order_counts in counts[1:]:
        total = defaultdict[_Ngram, float](float)
        discounted_mass = defaultdict[_Ngram, float](float)
        for ngram, count in order_counts.items():
            total[ngram[:-1]] += count
            discounted_mass[ngram[:-1]] += min(discount, count)
        backoff |= {history: discounted_mass[history] / total[history] for history in total}
        for ngram, count in order_counts.items():
            discounted = max(count - discount, 0) / total[ngram[:-1]]
            probability[ngram] = discounted + backoff[ngram[:-1]] * probability[ngram[1:]]
    probability[(0,)] = 1e-99

    def build_order(ngrams: list[_Ngram], length: int) -> Order:
        logs = [
            [math.log(table.get(ngram, 1.0)) for ngram in ngrams]
            for table in (probability, backoff)
        ]
        return Order(np.array(ngrams, np.int32).reshape(-1, length), *np.array(logs))

    return Ngrams(list(ids), [build_order(sorted(counts[n]), n) for n in range(1, order + 1)])
