"""The path closest to a reference: the bound on what any rescoring can reach."""

from collections.abc import Callable, Sequence

import numpy as np

from semlat.arrays import Ints
from semlat.errors import check_type
from semlat.jit import kernel
from semlat.lattice.core import Lattice
from semlat.lattice.symbols import is_silence, normalize_word

NO_WORD = -1


def oracle_path(
    lattice: Lattice, reference: Sequence[str], spelling: Callable[[str], str] = normalize_word
) -> tuple[Ints, int]:
    """Find a path with the fewest word errors against `reference`.

    Time is O(arcs * reference words), and memory is O(states * reference words).

    Args:
        lattice: The lattice to search. Its scores are ignored.
        reference: A sequence of words, or a string that is split at whitespace. It may be empty.
        spelling: Maps a word to the form in which it is compared, or to "" to ignore it.

    Returns:
        The path's arc indices, and its number of word errors.
    """
    check_type(lattice, Lattice, "lattice")
    word, reference_ids = assign_word_ids(lattice, reference, spelling)
    path, errors = _find_closest_path(lattice.first_arc, lattice.target, word, reference_ids)
    return path, int(errors)


def assign_word_ids(
    lattice: Lattice, reference: Sequence[str], spelling: Callable[[str], str]
) -> tuple[Ints, Ints]:
    """Return an id for each arc and each reference word, equal where the two match.

    `reference` may be a string. A word that `spelling` maps to "" is ignored.
    """
    words = reference.split() if isinstance(reference, str) else reference
    ids = {"": NO_WORD}
    forms = filter(None, map(spelling, words))
    reference_ids = np.array([ids.setdefault(form, len(ids)) for form in forms], np.int64)
    id_of_label = [
        ids.get(spelling(word), len(ids)) if word and not is_silence(word) else NO_WORD
        for word in lattice.vocabulary
    ]
    return np.array(id_of_label, np.int64)[lattice.label], reference_ids


@kernel
def _find_closest_path(
    first_arc: Ints, target: Ints, word: Ints, reference_ids: Ints
) -> tuple[Ints, int]:
    final_state = len(first_arc) - 2
    reference_length = len(reference_ids)
    # The minimum error count from each (state, reference position) to the end.
    remaining_errors = np.full((final_state + 1, reference_length + 1), 1 << 30, np.int32)
    remaining_errors[final_state, reference_length] = 0
    for state in range(final_state, -1, -1):
        source_errors = remaining_errors[state]
        for arc in range(first_arc[state], first_arc[state + 1]):
            target_errors = remaining_errors[target[arc]]
            insertion = int(word[arc] != NO_WORD)
            for position in range(reference_length + 1):
                source_errors[position] = min(
                    source_errors[position], target_errors[position] + insertion
                )
            for position in range(reference_length * insertion):
                source_errors[position] = min(
                    source_errors[position],
                    target_errors[position + 1] + int(word[arc] != reference_ids[position]),
                )
        for position in range(reference_length - 1, -1, -1):
            source_errors[position] = min(source_errors[position], source_errors[position + 1] + 1)

    path = np.empty(final_state, np.int64)
    path_length = state = position = 0
    while state < final_state:
        for arc in range(first_arc[state], first_arc[state + 1]):
            target_errors = remaining_errors[target[arc]]
            is_word = word[arc] != NO_WORD
            is_aligned = (
                is_word
                and position < reference_length
                and target_errors[position + 1] + int(word[arc] != reference_ids[position])
                == remaining_errors[state, position]
            )
            if (
                is_aligned
                or target_errors[position] + int(is_word) == remaining_errors[state, position]
            ):
                path[path_length] = arc
                path_length += 1
                position += int(is_aligned)
                state = target[arc]
                break
        else:
            position += 1  # a deletion
    return path[:path_length].copy(), remaining_errors[0, 0]
