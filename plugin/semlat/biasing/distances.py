"""Weighted edit distances between a span and a spoken form, by spelling and by sound."""

from functools import cache
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, make_readonly_array
from semlat.biasing.phrases import Phrases
from semlat.biasing.vocabulary import PHONE_CLASSES, PHONE_IDS
from semlat.jit import inner_kernel, kernel
from semlat.phonetics.channel_file import load_channel

_VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW"
_SIMILAR_LETTERS = ("aeiouy", "ckq", "csz", "dt", "bp", "fv", "gj", "mn", "vw")
_SIMILAR_PHONES = (_VOWELS, "B P D T G K", "B V W", "DH TH F V", "TH S T", "JH G D", "CH T")


class EditCosts(NamedTuple):
    """Tables indexed by (expected, observed) symbol. Symbol 0 is epsilon; equal symbols cost 0."""

    letters: Floats
    """By code point. The last row and column stand for all non-ASCII characters."""
    phones: Floats
    """By articulatory similarity."""
    channel: Floats
    """By the bundled phoneme channel's confusion probabilities, with a mean of 1."""


@cache
def load_edit_costs() -> EditCosts:
    letters = np.ones((128, 128))
    for group in _SIMILAR_LETTERS:
        codes = [ord(letter) for letter in group]
        letters[np.ix_(codes, codes)] = 0.6
    for characters, cost in (("aeiouyh", 0.7), (" '", 0.25)):
        codes = [ord(character) for character in characters]
        letters[0, codes] = letters[codes, 0] = cost

    phones = np.ones((len(PHONE_IDS) + 1,) * 2)
    for groups, cost in ((_SIMILAR_PHONES, 0.6), (PHONE_CLASSES, 0.4)):
        for group in groups:
            ids = [PHONE_IDS[phone] for phone in group.split()]
            phones[np.ix_(ids, ids)] = cost
    weak_ids = [PHONE_IDS[phone] for phone in ("AH", "IH", "HH", "R", "Y", "W", "T", "D")]
    phones[0, weak_ids] = phones[weak_ids, 0] = 0.6

    model = load_channel()
    ids = [0, *(model.phone_ids[phone] for phone in PHONE_IDS)]
    logprobs = np.log(np.maximum(model.table[np.ix_(ids, ids)], 1e-4))
    channel = np.maximum(logprobs.diagonal()[:, None] - logprobs, 0.5)
    tables = (letters, phones, channel / channel.mean())
    return EditCosts(*(make_readonly_array(table, np.float64) for table in tables))


@inner_kernel
def _compute_edit_distance(expected: Ints, observed: Ints, costs: Floats, row: Floats) -> float:
    last_symbol = len(costs) - 1
    row[0] = 0.0
    for column in range(len(observed)):
        row[column + 1] = row[column] + costs[0, np.uint32(min(observed[column], last_symbol))]
    for symbol in expected:
        symbol_costs = costs[min(symbol, last_symbol)]
        diagonal = row[0]
        left = diagonal + symbol_costs[0]
        row[0] = left
        for column in range(len(observed)):
            other = np.uint32(min(observed[column], last_symbol))
            substitution = 0.0 if symbol == observed[column] else symbol_costs[other]
            best = min(diagonal + substitution, row[column + 1] + symbol_costs[0])
            diagonal = row[column + 1]
            left = min(best, left + costs[0, other])
            row[column + 1] = left
    return float(row[len(observed)])


@kernel
def compute_distances(
    spans: Phrases,
    forms: Phrases,
    span_ids: Ints,
    form_ids: Ints,
    costs: EditCosts,
    max_error_rate: float,
) -> Floats:
    """Return the letter, phone and channel distances of each pair, with shape (3, pair count).

    A pair's distances are infinite if both its phone distance per phone and its letter distance
    per letter exceed `max_error_rate`. Without pronunciations, all three are the letter distance.
    """
    distances = np.full((3, len(span_ids)), np.inf)
    row = np.empty(max(len(spans.words.text), len(spans.words.phones)) + 1)
    for pair in range(len(span_ids)):
        span = span_ids[pair]
        form = form_ids[pair]
        form_text = forms.words.text[forms.text_begins[form] : forms.text_ends[form]]
        form_phones = forms.words.phones[forms.phone_begins[form] : forms.phone_ends[form]]
        span_text = spans.words.text[spans.text_begins[span] : spans.text_ends[span]]
        span_phones = spans.words.phones[spans.phone_begins[span] : spans.phone_ends[span]]
        letter_distance = _compute_edit_distance(form_text, span_text, costs.letters, row)
        is_similar = letter_distance <= max_error_rate * len(form_text)
        if len(form_phones) == 0 or len(span_phones) == 0:
            if is_similar:
                distances[:, pair] = letter_distance
            continue
        phone_distance = _compute_edit_distance(form_phones, span_phones, costs.phones, row)
        if is_similar or phone_distance <= max_error_rate * len(form_phones):
            distances[0, pair] = letter_distance
            distances[1, pair] = phone_distance
            distances[2, pair] = _compute_edit_distance(
                form_phones, span_phones, costs.channel, row
            )
    return distances
