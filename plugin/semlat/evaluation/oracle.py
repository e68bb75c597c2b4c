"""The hypothesis with the fewest errors: the limit of what rescoring can reach."""

from collections.abc import Sequence

import kaldialign

from semlat.errors import InputError
from semlat.evaluation.normalisation import (
    DEFAULT_NORMALISER,
    Spelling,
    is_word_level,
    tokenise_transcript,
)
from semlat.lattice import Lattice, n_best, oracle_path
from semlat.lattice.symbols import is_silence

MAX_ENUMERATED_HYPOTHESES = 1000


def find_oracle_words(
    lattice: Lattice, reference: Sequence[str], spelling: Spelling = DEFAULT_NORMALISER
) -> list[str]:
    """Return the words of a path whose edit distance to `reference` is minimal under `spelling`.

    Raises:
        InputError: If `spelling` needs whole transcripts, so that each must be tried, and there
            are more than `MAX_ENUMERATED_HYPOTHESES`.
    """
    if is_word_level(spelling):
        paths = [oracle_path(lattice, reference, spelling)[0]]
    else:
        paths = n_best(lattice, MAX_ENUMERATED_HYPOTHESES + 1)
    if len(paths) > MAX_ENUMERATED_HYPOTHESES:
        raise InputError(
            f"the oracle for --english or --cer is limited to {MAX_ENUMERATED_HYPOTHESES:,} "
            "hypotheses per utterance; make N-best lists with `semlat rescore --format nbest`"
        ).add_location(lattice.file, utterance=lattice.id)
    candidates = [[word for word in lattice.words(path) if not is_silence(word)] for path in paths]
    expected = tokenise_transcript(reference, spelling)

    def count_edits(words: list[str]) -> int:
        tokens = tokenise_transcript(words, spelling)
        return kaldialign.edit_distance(expected, tokens)["total"] if expected else len(tokens)

    return min(candidates, key=count_edits)
