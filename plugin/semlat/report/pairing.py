"""Pairing the outputs of two decoders for the same recordings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from semlat.errors import InputError
from semlat.lattice import Lattice, Result, Understanding, Word


def pair_baseline_lattices(
    before: Iterable[Lattice | InputError], after: Sequence[Lattice | InputError]
) -> list[Lattice | None]:
    """Return the baseline lattice from `before` for each item of `after`, or None if it has none.

    The decoders may segment a long recording differently. Each baseline word is then assigned to
    the segment of `after` that is nearest in time.
    """
    baselines = [item for item in before if isinstance(item, Lattice)]
    spans: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for index, item in enumerate(after):
        if not (isinstance(item, Lattice) and item.recording):
            continue
        if words := Result.from_best_path(item).words:
            spans[item.recording][index] = (words[0].start or 0.0, words[-1].end or 0.0)
    words_by_segment: dict[int, list[Word]] = defaultdict(list)
    baseline_by_words: dict[tuple[Word, ...], Lattice] = {}
    for segment in (item for item in baselines if item.recording in spans):
        words = Result.from_best_path(segment).words
        baseline_by_words[tuple(words)] = segment
        for word in words:
            words_by_segment[_find_nearest_segment(word, spans[segment.recording])].append(word)

    def find_baseline(index: int, lattice: Lattice) -> Lattice | None:
        if not lattice.recording:
            return baseline_by_id.get(lattice.id)
        regrouped = Result.from_words(
            lattice.id, words_by_segment[index], 0.0, Understanding(False)
        )
        return baseline_by_words.get(tuple(words_by_segment[index]), regrouped.lattice)

    baseline_by_id = {item.id: item for item in baselines}
    return [
        find_baseline(index, item) if isinstance(item, Lattice) else None
        for index, item in enumerate(after)
    ]


def _find_nearest_segment(word: Word, spans: Mapping[int, tuple[float, float]]) -> int:
    middle = ((word.start or 0.0) + (word.end or 0.0)) / 2
    return min(spans, key=lambda index: max(spans[index][0] - middle, middle - spans[index][1]))
