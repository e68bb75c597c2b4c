"""Open-vocabulary decoding of CTC scores to a word lattice."""

import logging
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from semlat.arrays import Bytes, Floats, Ints, compute_row_splits
from semlat.ctc import beam_search
from semlat.ctc.emissions import validate_logits
from semlat.ctc.word_lattice import convert_to_lattice, create_word_graph
from semlat.defaults import DEFAULT_CTC_FRAME_SHIFT
from semlat.errors import SemlatError
from semlat.files import PathLike
from semlat.formats.conventions import CHARACTER_WEIGHTS, PIECE_WEIGHTS
from semlat.lattice import ACOUSTIC, LM, SCORE, WORDS, Lattice, Result
from semlat.lattice.symbols import is_special_symbol, normalize_word
from semlat.lattice.token_notation import TokenKind
from semlat.lm.estimation import estimate_ngrams
from semlat.lm.ngram import NgramModel, load_lm
from semlat.lm.trie import UNKNOWN, build_trie
from semlat.tokens.language import is_other_language
from semlat.tokens.lexicon import Speller, resolve_speller
from semlat.tokens.lexicon_trie import build_lexicon_trie
from semlat.tokens.oov_words import warn_of_oov_words
from semlat.workspaces import WorkspacePool

DEFAULT_WORD_BEAM = 6.0

_MAX_RECOMMENDED_LM_WEIGHT = 2.0
_SEARCH_BEAM_MARGIN = 2.0
"""How much wider than the lattice's beam the search is, since a word's score comes at its end."""
_OOV_WORD_LOGPROB = -14.0
_OOV_LETTER_LOGPROB = -1.5
_OOV_HOTWORD_LOGPROB = -13.0
"""For a hotword that the n-gram model lacks: that of a rare word."""

logger = logging.getLogger(__name__)


class Transcriber:
    """Decodes CTC emissions to a word lattice. Threads may share one instance.

    Args:
        speller: The model's tokens, or a path that `Speller.read` takes.
        lm: An n-gram model, or a path that `load_lm` takes. Out-of-vocabulary words are penalized.
            With None, no word is.
        frame_shift: Seconds per frame.
        weights: The weights of the lattices' score columns, by name.
        beam: The lattice beam, in the acoustic model's nats.
        favoured: The bonus of each hotword, in nats. It affects the search, but not the lattice's
            scores.
        checks_language: Whether to decode without `lm` an utterance whose words `lm` mostly lacks.

    Raises:
        SemlatError: If the tokens are phones, or the acoustic weight is not positive.
        TypeError: If `speller` or `lm` has another type.
    """

    def __init__(
        self,
        speller: Speller | PathLike,
        lm: NgramModel | PathLike | None,
        *,
        frame_shift: float = DEFAULT_CTC_FRAME_SHIFT,
        weights: Mapping[str, float] | None = None,
        beam: float = DEFAULT_WORD_BEAM,
        favoured: Mapping[str, float] | None = None,
        checks_language: bool = False,
    ) -> None:
        speller = resolve_speller(speller)
        if isinstance(lm, str | os.PathLike):
            lm = load_lm(lm)
        if not isinstance(lm, NgramModel | None):
            raise TypeError(f"lm must be an n-gram model, a path or None, got {type(lm).__name__}")
        if speller.has_lexicon:
            raise SemlatError("phones can be decoded only with a grammar")
        self.speller = speller
        self.frame_shift = frame_shift
        default_weights = PIECE_WEIGHTS if speller.has_pieces else CHARACTER_WEIGHTS
        merged_weights = (
            {**default_weights, **(weights or {})} if lm else {ACOUSTIC: 1.0, LM: 0.0, WORDS: 0.0}
        )
        self._weights = {name: merged_weights[name] for name in default_weights}
        self._has_lm = lm is not None
        if not (scale := self._weights[ACOUSTIC]) > 0:
            raise SemlatError(f"the acoustic weight must be above 0, got {scale:g}")
        lm_weight, bonus = (self._weights[name] / scale for name in (LM, WORDS))
        if lm_weight > _MAX_RECOMMENDED_LM_WEIGHT:
            logger.warning(
                "an LM weight of %g will delete words; CTC models want 0.1 to 0.5", lm_weight
            )
        initial_beam = beam
        beam += max((favoured or {}).values(), default=0.0) / scale
        self._settings = beam_search.Settings(
            lm_weight, bonus, beam + _SEARCH_BEAM_MARGIN, float(beam)
        )
        self._lm = lm or _build_empty_lm()
        self._vocabulary = _build_vocabulary(
            self._lm, lm_weight, {word: nats / scale for word, nats in (favoured or {}).items()}
        )

        texts = [
            entry.text if entry.kind is not TokenKind.UNKNOWN else b"" for entry in speller.entries
        ]
        self._text = _pack_bytes(texts)
        self._tokens = _build_token_tables(speller, texts)
        self._workspaces = WorkspacePool(beam_search.SearchWorkspace)
        self._hotwords = set(map(normalize_word, favoured or ()))
        self._fallback = None
        if lm and checks_language:
            self._fallback = Transcriber(
                speller, None, frame_shift=frame_shift, beam=initial_beam, favoured=favoured
            )
        else:  # or the fallback has reported them
            warn_of_oov_words(
                [entry for entry in favoured or () if not speller.spell(entry)], "the model"
            )

    def __call__(self, scores: Floats, id: str = "utterance") -> Lattice:
        """Return the word lattice of `scores`: logits or log probabilities, by frame and token.

        With no frames or no speech, the lattice has no words.

        Raises:
            InputError: If `scores` has the wrong shape, or holds NaN.
        """
        scores, peaks = validate_logits(scores, len(self.speller.tokens))
        lattice = self._decode_logits(scores, peaks, id)
        if self._fallback:
            transcript = Result.from_best_path(lattice).text.split()
            words = [word for word in transcript if normalize_word(word) not in self._hotwords]
            if is_other_language(words, self._lm):
                return self._fallback._decode_logits(scores, peaks, id)
        return lattice

    def _decode_logits(self, scores: Floats, peaks: Floats, id: str) -> Lattice:
        model = (self._tokens, self._vocabulary, self._lm.trie, self._lm.context, self._settings)
        with self._workspaces.acquire() as workspace:
            while (
                beam_search.search_words(
                    scores,
                    peaks,
                    *model,
                    workspace.graph,
                    workspace.active_hypotheses,
                    workspace.beam,
                )
                == beam_search.BUFFER_FULL
            ):
                workspace.graph = create_word_graph(4 * len(workspace.graph.arcs))
            beam = self._settings.token_beam
            lattice = convert_to_lattice(
                id, workspace.graph, self._text, peaks, beam, self.frame_shift, self._weights
            )
        if self._has_lm:
            return lattice
        columns = {SCORE: lattice.scores[ACOUSTIC], WORDS: lattice.scores[WORDS]}
        return replace(lattice, scores=columns, weights={SCORE: 1.0, WORDS: 0.0})


def _build_empty_lm() -> NgramModel:
    ngrams = estimate_ngrams([[]], 1)
    return NgramModel("", ngrams.vocabulary, build_trie(ngrams))


def _build_vocabulary(
    lm: NgramModel, lm_weight: float, hotwords: Mapping[str, float]
) -> beam_search.Vocabulary:
    # Of words with the same letters, such as "a" and "a.", the one that has no other character
    # wins, and otherwise the likeliest.
    by_probability = np.argsort(lm.trie.logprob[1 : len(lm.vocabulary) + 1], kind="stable").tolist()
    entries = [
        (lm.vocabulary[id], id) for id in by_probability if not is_special_symbol(lm.vocabulary[id])
    ]
    ids = {_make_lookup_key(word): id for word, id in entries}
    ids |= {folded: id for word, id in entries if (folded := normalize_word(word)) in ids}
    ids.pop("", None)
    ids |= {key: ids.get(key, UNKNOWN) for word in hotwords if (key := _make_lookup_key(word))}
    words = list(ids)
    lm_word = np.array(list(ids.values()), np.int64)
    scores = np.where(lm_word == UNKNOWN, _OOV_HOTWORD_LOGPROB, lm.trie.logprob[lm_word + 1])
    hotword_bonus = np.zeros(len(words))
    if hotwords:
        bonus_by_key = {_make_lookup_key(word): bonus for word, bonus in hotwords.items()}
        hotword_bonus = np.array([bonus_by_key.get(word, 0.0) for word in words])
    tree = build_lexicon_trie(words, lm_weight * scores + hotword_bonus)
    return beam_search.Vocabulary(
        tree, lm_word, hotword_bonus, _OOV_HOTWORD_LOGPROB, _OOV_WORD_LOGPROB, _OOV_LETTER_LOGPROB
    )


def _make_lookup_key(text: str) -> str:
    """Return `text` without case, and without punctuation other than apostrophes."""
    if text.isalpha():
        return normalize_word(text)
    return "".join(
        character
        for character in normalize_word(text)
        if character == "'" or unicodedata.category(character)[0] != "P"
    )


def _build_token_tables(speller: Speller, texts: Sequence[bytes]) -> beam_search.Tokens:
    entries = speller.entries
    has_unspaced = any(entry.is_unspaced for entry in entries)
    letters = (_make_lookup_key(text.decode(errors="surrogateescape")) for text in texts)
    return beam_search.Tokens(
        speller.blank,
        np.array([entry.starts_word for entry in entries]),
        np.array([entry.ends_word for entry in entries]),
        np.array(
            [
                entry.is_unspaced or (has_unspaced and entry.kind is TokenKind.SEPARATOR)
                for entry in entries
            ]
        ),
        *_pack_bytes([text.encode(errors="surrogateescape") for text in letters]),
    )


def _pack_bytes(texts: Sequence[bytes]) -> tuple[Ints, Bytes]:
    row_splits = compute_row_splits([len(text) for text in texts])
    return row_splits, np.frombuffer(b"".join(texts), np.uint8).copy()
