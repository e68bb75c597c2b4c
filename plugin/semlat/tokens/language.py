"""Whether an English n-gram model suits an acoustic model, judged by its tokens or its words."""

import logging
from bisect import bisect_left
from collections.abc import Sequence

from semlat.lm.ngram import NgramModel, load_lm
from semlat.tokens.lexicon import Speller

_LOANWORD_LETTERS = set("\u00e9\u00e8\u00ef")
"""As in "café", which the tokens of an English model may spell."""
_MAX_FOREIGN_PIECE_FRACTION = 0.02
_MIN_PREFIX_LENGTH = 5
_MIN_PREFIX_COUNT = 20
_MIN_ENGLISH_PREFIX_FRACTION = 0.8
_MIN_WORD_COUNT = 3
_MIN_OOV_FRACTION = 0.5

logger = logging.getLogger(__name__)


def load_default_lm(speller: Speller) -> NgramModel | None:
    """Return the bundled English trigram, or None if the tokens are phones or are not English."""
    if speller.has_lexicon:
        return None
    if not _has_foreign_letters(speller) and not _has_foreign_pieces(speller, lm := load_lm()):
        return lm
    logger.warning("the model's tokens are not English, so no language model is used; see --lm")
    return None


def is_other_language(words: Sequence[str], lm: NgramModel) -> bool:
    """Whether `lm` lacks at least half of a transcript, counted both in words and in letters.

    This detects the languages whose alphabet is that of English, such as Dutch and Swahili.
    """
    oov_words = lm.find_oov_words([word for word in words if not any(map(str.isdigit, word))])
    return (
        len(words) >= _MIN_WORD_COUNT
        and len(oov_words) >= _MIN_OOV_FRACTION * len(words)
        and sum(map(len, oov_words)) >= _MIN_OOV_FRACTION * sum(map(len, words))
    )


def _has_foreign_letters(speller: Speller) -> bool:
    texts = [entry.text.decode(errors="ignore").lower() for entry in speller.entries]
    foreign_count = sum(
        any(x.isalpha() and not x.isascii() and x not in _LOANWORD_LETTERS for x in text)
        for text in texts
    )
    return foreign_count > _MAX_FOREIGN_PIECE_FRACTION * len(texts) * speller.has_pieces


def _has_foreign_pieces(speller: Speller, lm: NgramModel) -> bool:
    """Whether too few of the long word-initial pieces start a word of `lm`."""
    prefixes = [
        entry.text.decode().lower()
        for entry in speller.entries
        if entry.starts_word and entry.text.isalpha() and len(entry.text) >= _MIN_PREFIX_LENGTH
    ]
    if len(prefixes) < _MIN_PREFIX_COUNT:
        return False
    words = sorted(lm.vocabulary)
    english_count = sum(
        words[bisect_left(words, prefix) % len(words)].startswith(prefix) for prefix in prefixes
    )
    return english_count < _MIN_ENGLISH_PREFIX_FRACTION * len(prefixes)
