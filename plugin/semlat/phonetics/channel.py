"""A context-independent model of a recogniser's phone substitutions, insertions and deletions.

This is the error model of Valverde-Albacete and Pardo, sections 2.3 and 5.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property

import kaldialign
import numpy as np

from semlat.arrays import Floats, Ints, make_readonly_array
from semlat.errors import InputError, SemlatError
from semlat.phonetics.alignment import GAP, Strings, fit_table

NO_PHONE = "-"
MAX_PHONES_PER_UTTERANCE = 10_000
MAX_PHONE_SET = 1_000
MAX_ERROR_RATE = 0.8

_SUM_TOLERANCE = 0.005
_MIN_PROBABILITY = 1e-9
"""The floor on an edit's probability in a search, so that every string has a path."""
_MIN_NO_INSERTION_PROBABILITY = 0.05
_MAX_TRAINING_ITERATIONS = 20
_BISECTION_STEPS = 14
_MAX_LOG_ODDS = 14.0

Phones = Sequence[str]


class Channel:
    """The probabilities of phone edits.

    Args:
        phones: The phone set.
        table: P(observed | reference), of shape (len(phones) + 1,) * 2, with a row per reference
            phone. Index 0 is the gap: column 0 holds deletions, row 0 insertions, and cell (0, 0)
            the probability of no further insertion.

    Raises:
        InputError: If `phones` has duplicates, or a row of `table` is not a distribution.
    """

    def __init__(self, phones: Phones, table: Floats) -> None:
        self.phones = tuple(phones)
        self._names = (NO_PHONE, *phones)
        self.phone_ids = {phone: phone_id for phone_id, phone in enumerate(phones, 1)}
        table = np.asarray(table, np.float64)
        if len(set(self._names)) != len(self._names):
            raise InputError(f"the phones must all differ, and none may be {NO_PHONE!r}")
        if table.shape != (len(self._names),) * 2:
            raise InputError(f"{len(phones)} phones need {len(self._names)} rows and columns")
        for name, row in zip(self._names, table, strict=True):
            check_row(name, row)
        self.table = make_readonly_array(table / table.sum(axis=1, keepdims=True), np.float64)

    @classmethod
    def learn(cls, pairs: Iterable[tuple[Phones, Phones]], phones: Iterable[str] = ()) -> Channel:
        """Estimate a channel from pairs of reference and observed phones, by DTW alignment.

        `phones` get a row even if they never occur.

        Raises:
            SemlatError: If there are no phones or too many, or the two sides share none.
        """
        pairs = list(pairs)
        references = [reference for reference, _ in pairs]
        observed = [phones for _, phones in pairs]
        if not any(references):
            raise SemlatError("there are no phonemes to learn a channel from")
        for string in (*references, *observed):
            check_length(string)
        phones = sorted(set(itertools.chain(phones, *references, *observed)))
        if len(phones) > MAX_PHONE_SET:
            raise SemlatError(f"{len(phones):,} phones are over the limit of {MAX_PHONE_SET:,}")
        if set(itertools.chain(*references)).isdisjoint(itertools.chain(*observed)):
            raise SemlatError("the recogniser's phones are not the lexicon's; pass its --lexicon")
        size = len(phones) + 1
        initial_channel = cls(phones, (np.eye(size) + 1 / size) / 2)
        strings = (
            Strings.from_sequences(references, initial_channel.phone_ids),
            Strings.from_sequences(observed, initial_channel.phone_ids),
        )
        return cls(phones, fit_table(*strings, initial_channel.table, _MAX_TRAINING_ITERATIONS))

    @cached_property
    def logprob(self) -> Floats:
        """The log table for a search. Each phone's row includes the cost of ending insertions."""
        logprob = np.log(np.maximum(self.table, _MIN_PROBABILITY))
        logprob[GAP + 1 :] += logprob[GAP, GAP]
        return make_readonly_array(logprob, np.float64)

    @cached_property
    def background(self) -> Floats:
        """The log probability of each observed phone, given a uniform reference phone."""
        probabilities = np.maximum(self.table[1:].sum(axis=0), _MIN_PROBABILITY)
        return make_readonly_array(np.log(probabilities / probabilities[1:].sum()), np.float64)

    def encode(self, phones: str | Phones) -> Ints:
        """The phones' indices in the table. A string is split at spaces."""
        phones = phones.split() if isinstance(phones, str) else phones
        check_length(phones)
        try:
            return np.array([self._ids_in_any_case[phone] for phone in phones], np.int64)
        except KeyError as error:
            raise InputError(f"the channel has no phone {error}") from None

    def transmit(self, said: str | Phones, random: np.random.Generator) -> list[str]:
        """Sample the observed phones for the reference phones `said`."""
        rows = self.encode(said)
        insertion_counts = random.geometric(self.table[GAP, GAP], len(rows) + 1) - 1
        rows = np.insert(rows, np.repeat(np.arange(len(insertion_counts)), insertion_counts), GAP)
        observed = (self._cumulative[rows] <= random.random(len(rows))[:, None]).sum(axis=1)
        return [self._names[phone_id] for phone_id in observed.tolist() if phone_id != GAP]

    def measure_error_rate(self, speech: Sequence[Phones]) -> float:
        """Return the phone error rate of one seeded transmission of `speech`."""
        random = np.random.default_rng(0)
        return compute_phone_error_rate(
            (reference, self.transmit(reference, random)) for reference in speech
        )

    def with_scaled_errors(self, factor: float) -> Channel:
        """Return a copy with the odds of every error multiplied by `factor`."""
        table = np.where(np.eye(len(self.table), dtype=bool), self.table, self.table * factor)
        table[np.diag_indices_from(table)] += _MIN_PROBABILITY * (table.diagonal() == 0)
        # Insertions have no upper bound, and would swamp the other errors.
        table[GAP, 1:] /= max(factor, 1.0) ** 0.5
        table[GAP, GAP] = max(table[GAP, GAP], table[GAP, 1:].sum() / 9)
        return Channel(self.phones, table / table.sum(axis=1, keepdims=True))

    def with_error_rate(self, rate: float, speech: Sequence[Phones]) -> Channel:
        """Return a copy scaled so that its phone error rate on `speech` is `rate`.

        Raises:
            SemlatError: If `rate` is not in [0, MAX_ERROR_RATE], or cannot be reached.
        """
        if not 0 <= rate <= MAX_ERROR_RATE:
            raise SemlatError(f"the phone error rate must be from 0 to {MAX_ERROR_RATE:.0%}")
        if rate == 0:
            return self.with_scaled_errors(0.0)
        low, high = -_MAX_LOG_ODDS, _MAX_LOG_ODDS
        if self.with_scaled_errors(np.exp(high)).measure_error_rate(speech) < rate:
            raise SemlatError(f"this channel makes too few errors to be scaled to {rate:.0%}")
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            is_below = self.with_scaled_errors(np.exp(middle)).measure_error_rate(speech) < rate
            low, high = (middle, high) if is_below else (low, middle)
        return self.with_scaled_errors(np.exp(high))

    @cached_property
    def _ids_in_any_case(self) -> dict[str, int]:
        return {
            spelling: self.phone_ids[phone]
            for spelling, phone in build_case_map(self.phones).items()
        }

    @cached_property
    def _cumulative(self) -> Floats:
        """Cumulative rows for sampling. Row 0 is conditioned on an insertion."""
        table = self.table.copy()
        table[GAP, GAP] = not table[GAP, 1:].any()
        sums = table.cumsum(axis=1)
        return np.asarray(sums / sums[:, -1:])


def build_case_map(phones: Phones) -> dict[str, str]:
    """Map each spelling to its phone. Case matters only where it distinguishes two, as in SAMPA."""
    return {case(phone): phone for case in (str.lower, str.upper, str) for phone in phones}


def compute_phone_error_rate(pairs: Iterable[tuple[Phones, Phones]]) -> float:
    counts = [
        (kaldialign.edit_distance(reference, hypothesis)["total"], len(reference))
        for reference, hypothesis in pairs
        if reference
    ]
    return float(sum(errors for errors, _ in counts) / max(sum(size for _, size in counts), 1))


def check_row(name: str, row: Floats) -> None:
    if not (row >= 0).all():
        raise InputError(f"the row of {name} is not a distribution: it has {row.min():g} in it")
    if not abs(row.sum() - 1) <= _SUM_TOLERANCE:
        raise InputError(f"the row of {name} is not a distribution: it sums to {row.sum():g}")
    if name == NO_PHONE and row[GAP] < _MIN_NO_INSERTION_PROBABILITY:
        raise InputError(
            f"the row of {name} would insert without end: under {name} it needs the probability of "
            f"no insertion, which is at least {_MIN_NO_INSERTION_PROBABILITY}"
        )


def check_length(phones: Phones) -> None:
    if len(phones) > MAX_PHONES_PER_UTTERANCE:
        raise InputError(
            f"the utterance is over the limit of {MAX_PHONES_PER_UTTERANCE:,} phonemes"
        )
