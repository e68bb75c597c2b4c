"""How well a span and its replacement fit the neighbouring words, by the trigram."""

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.biasing.phrases import Phrases
from semlat.biasing.vocabulary import WordTable
from semlat.jit import kernel
from semlat.lm.trie import ROOT, UNKNOWN, Trie, TrieContext, advance_history

_CONTEXT_WORD_COUNT = 2


@kernel
def score_contexts(
    trie: Trie,
    context: TrieContext,
    spans: Phrases,
    forms: Phrases,
    span_ids: Ints,
    form_ids: Ints,
    utterance_ranges: Ints,
) -> Floats:
    """Return the trigram's log probability minus the unigrams', for the old and the new words.

    Each sum covers the phrase and the next two words within `utterance_ranges[pair]`, a range of
    the spans' word table. The result has shape (2, pair count).
    """
    scores = np.zeros((2, len(span_ids)))
    for pair in range(len(span_ids)):
        begin = spans.word_begins[span_ids[pair]]
        end = spans.word_ends[span_ids[pair]]
        context_begin = max(begin - _CONTEXT_WORD_COUNT, utterance_ranges[pair, 0])
        context_end = min(end + _CONTEXT_WORD_COUNT, utterance_ranges[pair, 1])
        start, _ = _score_words(trie, context, int(ROOT), spans.words, context_begin, begin)
        _, scores[0, pair] = _score_words(trie, context, start, spans.words, begin, context_end)
        form_begin = forms.word_begins[form_ids[pair]]
        form_end = forms.word_ends[form_ids[pair]]
        history, form_score = _score_words(trie, context, start, forms.words, form_begin, form_end)
        _, next_score = _score_words(trie, context, history, spans.words, end, context_end)
        scores[1, pair] = form_score + next_score
    return scores


@kernel
def _score_words(
    trie: Trie, context: TrieContext, history: int, words: WordTable, begin: int, end: int
) -> tuple[int, float]:
    total = 0.0
    for index in range(begin, end):
        history, logprob = advance_history(trie, context, history, words.lm_ids[index])
        if words.lm_ids[index] != UNKNOWN:
            total += logprob - words.logprobs[index]
    return history, total
