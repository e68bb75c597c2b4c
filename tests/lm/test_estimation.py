import math

import pytest

from semlat.lm.estimation import estimate_ngrams

SENTENCES = [text.split() for text in ("a b a", "b b", "a b c", "c", "a b a")]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_estimate_ngrams_normalizes_every_history(order):
    ngrams = estimate_ngrams(SENTENCES, order, ["unseen"])
    table = {
        tuple(ngrams.vocabulary[word] for word in words): (logprob, backoff)
        for ngram_order in ngrams.orders
        for words, logprob, backoff in zip(
            ngram_order.words, ngram_order.logprob, ngram_order.backoff, strict=True
        )
    }

    def compute_probability(ngram):
        if ngram in table:
            return math.exp(table[ngram][0])
        return math.exp(table.get(ngram[:-1], (0, 0))[1]) * compute_probability(ngram[1:])

    for history in (("<s>",), ("<s>", "a"), ("a", "b"), ("unseen", "b")):
        probabilities = {
            word: compute_probability((*history, word)) for word in ngrams.vocabulary[1:]
        }
        assert sum(probabilities.values()) == pytest.approx(1)
        assert 0 < probabilities["unseen"] == min(probabilities.values())
    assert (compute_probability(("<s>", "a", "b")) > 0.45) == (order > 1)
