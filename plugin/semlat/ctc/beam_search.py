"""CTC prefix beam search under an n-gram model, which outputs a graph of words."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from semlat.arrays import Array, Bools, Bytes, Floats, Ints
from semlat.ctc.word_lattice import NO_SPELLING, WordGraph, create_word_graph, make_record_dtype
from semlat.jit import inner_kernel, kernel
from semlat.lm.trie import SKIP, UNKNOWN, Trie, TrieContext, advance_history
from semlat.tokens.lexicon_trie import NO_ENTRY, NO_NODE, ROOT_NODE, LexiconTrie, follow_bytes

Record: TypeAlias = Any
"""One element of an array of records, which is a view."""

BUFFER_FULL = -1
MAX_HYPOTHESES = 400

_MAX_TOKENS_PER_FRAME = 12
_SLOT_COUNT = 1 << 14
_MAX_CANDIDATES = _SLOT_COUNT // 2
_HASH_MODULUS = (1 << 40) - 87


_HYPOTHESIS = make_record_dtype(
    ("score", "lookahead_score", "acoustic"),
    (
        "key",
        "slot",
        "state",
        "node",
        "letters",
        "length",
        "token",
        "spelling",
        "first_frame",
        "last_frame",
        "is_closed",
    ),
)
"""A partial word. `score` includes `lookahead_score`, and `letters` hashes its bytes.

`is_closed` is set after a token that ends a word.
"""


class Tokens(NamedTuple):
    blank: int
    starts_word: Bools
    ends_word: Bools
    is_unspaced: Bools
    """Whether the token may also continue a word of the vocabulary, despite those boundaries."""
    first_letter: Ints
    letters: Bytes
    """Token t has `letters[first_letter[t] : first_letter[t + 1]]`, without case or punctuation."""


class Vocabulary(NamedTuple):
    tree: LexiconTrie
    """Its scores are weighted unigram log probabilities plus `hotword_bonus`."""
    lm_word: Ints
    """The n-gram model's word id for each entry, or UNKNOWN."""
    hotword_bonus: Floats
    oov_entry_logprob: float
    """The log probability of an entry that the model lacks."""
    oov_word_logprob: float
    oov_letter_logprob: float
    """Added to `oov_word_logprob` for each byte of a word that `tree` lacks."""


class Settings(NamedTuple):
    """Scores are in the acoustic model's nats."""

    lm_weight: float
    word_bonus: float
    beam: float
    token_beam: float


class _Beam(NamedTuple):
    """The hypotheses of one frame, and an open hash table that finds them by key."""

    hypotheses: Array
    slots: Ints
    best: Floats
    size: Ints


class SearchWorkspace:
    """The buffers of one search. `active_hypotheses` ends with one scratch record."""

    def __init__(self) -> None:
        self.graph = create_word_graph(1 << 14)
        self.active_hypotheses = np.zeros(MAX_HYPOTHESES + 1, _HYPOTHESIS)
        candidates = np.zeros(_MAX_CANDIDATES + 1, _HYPOTHESIS)
        self.beam = _Beam(
            candidates, np.zeros(_SLOT_COUNT, np.int64), np.zeros(1), np.zeros(1, np.int64)
        )


@kernel
def search_words(
    scores: Floats,
    peaks: Floats,
    tokens: Tokens,
    words: Vocabulary,
    trie: Trie,
    context: TrieContext,
    settings: Settings,
    graph: WordGraph,
    active: Array,
    beam: _Beam,
) -> int:
    """Fill `graph` from `scores`, of shape (frames, tokens). Return 0 or BUFFER_FULL.

    Hypotheses merge if they have the same n-gram history, letters and last token. Alignments of one
    word from one state are summed; otherwise the maximum is taken, so each word has one start
    state.
    """
    graph.counts[:] = 0
    first_state = _add_state(graph, context.start, 0, tokens.blank, 0.0)
    _begin_word(active[0], graph, first_state)
    count = 1
    top_tokens = np.empty(_MAX_TOKENS_PER_FRAME, np.int64)
    for frame in range(len(scores)):
        row = scores[frame]
        if not _has_capacity(graph):
            return BUFFER_FULL
        top_token_count = _select_top_tokens(
            row, tokens.blank, peaks[frame] - settings.token_beam, top_tokens
        )
        beam.size[0] = 0
        beam.best[0] = -np.inf
        for index in range(count):
            _add_blank_and_repeat(active[index], row, frame, tokens, settings, graph, beam)
        for token in top_tokens[:top_token_count]:
            for index in range(count):
                if _can_continue_word(active[index], token, tokens):
                    _extend_hypothesis(
                        active[index], token, row, frame, tokens, words, settings, graph, beam
                    )
        # Open and closed words end in separate states, since different tokens may follow them.
        for is_closed in range(2):
            best_start = -np.inf
            for token in top_tokens[:top_token_count]:
                if _starts_word_after(is_closed, token, tokens):
                    best_start = max(best_start, row[token])
            if best_start == -np.inf:
                continue
            first_state = graph.counts[1]
            min_score = beam.best[0] - settings.beam - best_start - max(settings.word_bonus, 0.0)
            for index in range(count):
                hypothesis = active[index]
                if (
                    hypothesis["length"] > 0
                    and hypothesis["is_closed"] == is_closed
                    and hypothesis["score"] >= min_score
                ):
                    _end_word(
                        hypothesis, frame, first_state, False, words, trie, context, settings, graph
                    )
            for state in range(first_state, graph.counts[1]):
                initial = active[MAX_HYPOTHESES]
                _begin_word(initial, graph, state)
                for token in top_tokens[:top_token_count]:
                    if _starts_word_after(is_closed, token, tokens):
                        _extend_hypothesis(
                            initial, token, row, frame, tokens, words, settings, graph, beam
                        )
        count = _prune_hypotheses(beam, settings.beam, active[:MAX_HYPOTHESES])
    if not _has_capacity(graph):
        return BUFFER_FULL
    first_state = graph.counts[1]
    for index in range(count):
        _end_word(
            active[index], len(scores), first_state, True, words, trie, context, settings, graph
        )
    return 0


@inner_kernel
def _has_letters(token: int, tokens: Tokens) -> bool:
    return bool(tokens.first_letter[token + 1] > tokens.first_letter[token])


@inner_kernel
def _starts_word_after(is_closed: int, token: int, tokens: Tokens) -> bool:
    """Punctuation stays with the word before it, even if that is closed."""
    return bool(tokens.starts_word[token] or (is_closed and _has_letters(token, tokens)))


@inner_kernel
def _is_boundary(hypothesis: Record, token: int, tokens: Tokens) -> bool:
    return bool(
        hypothesis["length"] > 0 and _starts_word_after(hypothesis["is_closed"], token, tokens)
    )


@inner_kernel
def _can_continue_word(hypothesis: Record, token: int, tokens: Tokens) -> bool:
    """In a script without spaces a word may span a boundary, and so a separator that follows it."""
    if not _is_boundary(hypothesis, token, tokens):
        return True
    return bool(
        tokens.is_unspaced[token] and (hypothesis["is_closed"] or _has_letters(token, tokens))
    )


@inner_kernel
def _has_capacity(graph: WordGraph) -> bool:
    return bool(
        graph.counts[0] + MAX_HYPOTHESES <= len(graph.arcs)
        and graph.counts[1] + MAX_HYPOTHESES <= len(graph.states)
        and graph.counts[2] + 2 * MAX_HYPOTHESES * _MAX_TOKENS_PER_FRAME <= len(graph.spellings)
    )


@inner_kernel
def _select_top_tokens(row: Floats, blank: int, min_score: float, top_tokens: Ints) -> int:
    """Fill `top_tokens` with those scoring `min_score` or more, best first; return the count."""
    count = remaining_count = 0
    for token in range(len(row)):  # vectorized; lets the next loop exit early
        remaining_count += int(row[token] >= np.float32(min_score))
    remaining_count -= int(row[blank] >= np.float32(min_score))
    for token in range(len(row)):
        if not remaining_count:
            break
        if row[token] < np.float32(min_score) or token == blank:
            continue
        remaining_count -= 1
        if count < len(top_tokens) or row[token] > row[top_tokens[-1]]:
            position = min(count, len(top_tokens) - 1)
            count = min(count + 1, len(top_tokens))
            while position > 0 and row[top_tokens[position - 1]] < row[token]:
                top_tokens[position] = top_tokens[position - 1]
                position -= 1
            top_tokens[position] = token
    return count


@inner_kernel
def _add_state(graph: WordGraph, history: int, frame: int, token: int, score: float) -> int:
    state = graph.states[graph.counts[1]]
    state["history"] = history
    state["frame"] = frame
    state["token"] = token
    state["score"] = score
    graph.counts[1] += 1
    return int(graph.counts[1] - 1)


@inner_kernel
def _begin_word(candidate: Record, graph: WordGraph, state: int) -> None:
    candidate["state"] = state
    candidate["score"] = graph.states[state]["score"]
    candidate["token"] = graph.states[state]["token"]
    candidate["node"] = ROOT_NODE
    candidate["spelling"] = NO_SPELLING
    candidate["lookahead_score"] = candidate["acoustic"] = 0.0
    candidate["letters"] = candidate["length"] = candidate["is_closed"] = 0
    candidate["first_frame"] = candidate["last_frame"] = graph.states[state]["frame"]


@inner_kernel
def _add_blank_and_repeat(
    hypothesis: Record,
    row: Floats,
    frame: int,
    tokens: Tokens,
    settings: Settings,
    graph: WordGraph,
    beam: _Beam,
) -> None:
    """Extend `hypothesis` by the blank, and by a repeat of its last token."""
    for is_repeat in range(1 + (hypothesis["token"] != tokens.blank)):
        token = hypothesis["token"] if is_repeat else tokens.blank
        if hypothesis["score"] + row[token] >= beam.best[0] - settings.beam:
            candidate = _copy_hypothesis(hypothesis, token, row, beam)
            candidate["last_frame"] = frame if is_repeat else hypothesis["last_frame"]
            _add_or_merge_candidate(graph, beam)


@inner_kernel
def _extend_hypothesis(
    hypothesis: Record,
    token: int,
    row: Floats,
    frame: int,
    tokens: Tokens,
    words: Vocabulary,
    settings: Settings,
    graph: WordGraph,
    beam: _Beam,
) -> None:
    min_score = beam.best[0] - settings.beam
    if token == hypothesis["token"] or hypothesis["score"] + row[token] < min_score:
        return
    begin, end = tokens.first_letter[token], tokens.first_letter[token + 1]
    candidate = _copy_hypothesis(hypothesis, token, row, beam)
    candidate["node"] = follow_bytes(words.tree, hypothesis["node"], tokens.letters, begin, end)
    candidate["length"] = hypothesis["length"] + end - begin
    if candidate["node"] == NO_NODE and _is_boundary(hypothesis, token, tokens):
        return
    if end > begin:
        candidate["is_closed"] = tokens.ends_word[token]
    lookahead_score = settings.lm_weight * _compute_oov_logprob(words, candidate["length"])
    if candidate["node"] != NO_NODE:
        lookahead_score = max(lookahead_score, words.tree.lookahead_score[candidate["node"]])
    candidate["lookahead_score"] = lookahead_score
    candidate["score"] += candidate["lookahead_score"] - hypothesis["lookahead_score"]
    if candidate["score"] < min_score:
        return
    for offset in range(begin, end):
        letter = int(tokens.letters[offset])
        candidate["letters"] = (candidate["letters"] * 257 + letter) % _HASH_MODULUS
    spelling = graph.counts[2]
    is_first_token = hypothesis["length"] == 0 and tokens.starts_word[token]
    graph.spellings[spelling, 0] = token
    graph.spellings[spelling, 1] = NO_SPELLING if is_first_token else hypothesis["spelling"]
    candidate["spelling"] = spelling
    graph.counts[2] = spelling + 1
    candidate["first_frame"] = hypothesis["first_frame"] if hypothesis["length"] else frame
    candidate["last_frame"] = frame
    _add_or_merge_candidate(graph, beam)


@inner_kernel
def _compute_oov_logprob(words: Vocabulary, length: int) -> float:
    return words.oov_word_logprob + length * words.oov_letter_logprob


@inner_kernel
def _copy_hypothesis(hypothesis: Record, token: int, row: Floats, beam: _Beam) -> Record:
    """Copy `hypothesis` to the first free record of `beam`, and add the score of `token`."""
    beam.hypotheses[beam.size[0]] = hypothesis
    candidate = beam.hypotheses[beam.size[0]]
    candidate["token"] = token
    candidate["score"] += row[token]
    candidate["acoustic"] += row[token]
    return candidate


@inner_kernel
def _add_or_merge_candidate(graph: WordGraph, beam: _Beam) -> None:
    count = beam.size[0]
    candidate = beam.hypotheses[count]
    history = graph.states[candidate["state"]]["history"]
    key = candidate["key"] = (candidate["letters"] << 22) ^ (
        history * 1_000_003 + 2 * candidate["token"] + candidate["is_closed"]
    ) * 40_503
    beam.best[0] = max(beam.best[0], candidate["score"])
    slot = (key ^ key >> 22 ^ key >> 37) & (_SLOT_COUNT - 1)
    # Slots are never cleared: one is valid only if it indexes a current hypothesis with that slot.
    while beam.slots[slot] < count and beam.hypotheses[beam.slots[slot]]["slot"] == slot:
        existing = beam.hypotheses[beam.slots[slot]]
        if existing["key"] == key:
            score_difference = candidate["score"] - existing["score"]
            is_same_start = existing["state"] == candidate["state"]
            if score_difference > 0:
                candidate["slot"] = slot
                beam.hypotheses[beam.slots[slot]] = candidate
            if is_same_start:
                gain = math.log1p(math.exp(-abs(score_difference)))
                existing["score"] += gain
                existing["acoustic"] += gain
            return
        slot = (slot + 1) & (_SLOT_COUNT - 1)
    if count < _MAX_CANDIDATES:
        candidate["slot"] = slot
        beam.slots[slot] = count
        beam.size[0] = count + 1


@inner_kernel
def _prune_hypotheses(beam: _Beam, width: float, active: Array) -> int:
    """Copy the best into `active`, reducing `width` until they fit."""
    while True:
        count = 0
        for index in range(beam.size[0]):
            if beam.hypotheses[index]["score"] >= beam.best[0] - width:
                if count < len(active):
                    active[count] = beam.hypotheses[index]
                count += 1
        if count <= len(active) or width < 1e-3:
            return min(count, len(active))
        width *= 0.85


@inner_kernel
def _end_word(
    hypothesis: Record,
    frame: int,
    first_state: int,
    is_last: bool,
    words: Vocabulary,
    trie: Trie,
    context: TrieContext,
    settings: Settings,
    graph: WordGraph,
) -> None:
    """Add the word's arc, to this frame's state for the history that follows it."""
    entry = NO_ENTRY if hypothesis["node"] == NO_NODE else words.tree.entry[hypothesis["node"]]
    word = UNKNOWN if entry == NO_ENTRY else words.lm_word[entry]
    if hypothesis["length"] == 0:
        word = SKIP
    history, logprob = advance_history(
        trie, context, graph.states[hypothesis["state"]]["history"], word
    )
    if word == UNKNOWN:
        logprob = (
            _compute_oov_logprob(words, hypothesis["length"])
            if entry == NO_ENTRY
            else words.oov_entry_logprob
        )
    if is_last:
        logprob += advance_history(trie, context, history, context.end_word)[1]
        history = 0
    hotword_bonus = 0.0 if entry == NO_ENTRY else words.hotword_bonus[entry]
    score = (
        hypothesis["score"]
        - hypothesis["lookahead_score"]
        + settings.lm_weight * logprob
        + hotword_bonus
    )
    score += settings.word_bonus * (word != SKIP)
    target = first_state
    while target < graph.counts[1] and graph.states[target]["history"] != history:
        target += 1
    if target == graph.counts[1]:
        _add_state(graph, history, frame, hypothesis["token"], score)
    elif score > graph.states[target]["score"]:
        graph.states[target]["score"] = score
        graph.states[target]["token"] = hypothesis["token"]
    arc = graph.arcs[graph.counts[0]]
    arc["source"] = hypothesis["state"]
    arc["target"] = target
    arc["spelling"] = NO_SPELLING if word == SKIP else hypothesis["spelling"]
    arc["acoustic"] = hypothesis["acoustic"]
    arc["lm"] = logprob
    arc["total"] = score - graph.states[hypothesis["state"]]["score"]
    arc["first_frame"] = hypothesis["first_frame"]
    arc["last_frame"] = hypothesis["last_frame"]
    graph.counts[0] += 1
