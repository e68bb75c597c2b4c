"""From a lattice of word pieces or characters to the lattice of the words that they spell."""

from dataclasses import replace

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.jit import inner_kernel, kernel
from semlat.lattice.core import EPSILON, WORDS, Lattice
from semlat.lattice.limits import retry_with_smaller_beam
from semlat.lattice.paths import compute_backward_scores
from semlat.lattice.token_notation import Notation, Token, TokenKind, parse_token

_EMPTY, _INNER, _FIRST, _LAST, _SEPARATOR, _WHOLE_WORD = range(6)
_EMPTY_SUFFIX, _AT_BOUNDARY = 0, 1
"""Two word suffixes that hold no piece. The second follows a word whose first piece is unmarked."""
_EXTRA_ARCS = 10_000


def join_pieces(
    lattice: Lattice, max_arcs: int, notation: Notation = Notation.SENTENCEPIECE
) -> Lattice:
    """Return a lattice of the same paths, with each word's label on the arc of its first piece.

    `notation` is that of the whole token table. In a script without spaces each token is a word.

    An arc is copied for each possible suffix of its word. If that makes many, only the paths
    within the lattice's own beam are kept, which include one through each of its arcs. Past
    `max_arcs`, that beam narrows.
    """
    tokens = [parse_token(name, notation) for name in lattice.vocabulary]
    kinds = np.array([_classify_token(token) for token in tokens])
    totals = lattice.totals
    final_state = lattice.num_states - 1
    # The search runs from the end to the start, so it is given the reversed graph.
    order = np.argsort(-lattice.target, kind="stable")
    source, target = final_state - lattice.target[order], final_state - lattice.source[order]
    reversed_lattice = replace(lattice, source=source, target=target, scores={})
    search_graph = (
        reversed_lattice.first_arc,
        reversed_lattice.target,
        lattice.label[order],
        kinds,
        totals[order],
    )
    forward_scores = compute_backward_scores(reversed_lattice, totals[order])

    def try_beam(beam: float, arc_limit: int = max_arcs) -> tuple[Ints, Ints, Ints] | None:
        new_arcs = _expand_states(*search_graph, forward_scores, beam, arc_limit)
        return new_arcs if len(new_arcs[0]) else None

    beam = None
    expanded = try_beam(np.inf, min(max_arcs, _EXTRA_ARCS + 2 * lattice.num_arcs))
    if expanded is None:
        before = forward_scores[final_state - lattice.source]
        after = compute_backward_scores(lattice, totals)[lattice.target]
        lattice_beam = float(forward_scores[0] - (before + totals + after).min())
        expanded, reduced_beam = retry_with_smaller_beam(try_beam, lattice_beam, lattice.id)
        beam = lattice_beam if reduced_beam is None else reduced_beam
    new_arcs, old_state, suffixes = expanded
    arc, new_target, new_source, word = new_arcs[::-1].T
    is_retained = np.zeros(len(old_state), bool)
    is_retained[new_source] = is_retained[0] = True
    new_state = np.cumsum(is_retained[::-1])[::-1] - 1
    by_source = np.argsort(new_state[new_source], kind="stable")
    word_lattice = lattice.derive(
        order[arc[by_source]],
        new_state[new_source[by_source]],
        new_state[new_target[by_source]],
        final_state - old_state[is_retained][::-1],
    )
    vocabulary, label = _build_vocabulary(word[by_source], suffixes.tolist(), tokens)
    word_lattice = replace(
        word_lattice, vocabulary=vocabulary, label=label, has_open_vocabulary=True
    ).with_pruning_beam(beam)
    return word_lattice.with_scores({WORDS: (label != EPSILON) * 1.0}, {})


def _classify_token(token: Token) -> int:
    if token.kind is TokenKind.SEPARATOR:
        return _SEPARATOR
    if not token.text:
        return _EMPTY
    if token.kind is TokenKind.UNKNOWN or (token.starts_word and token.ends_word):
        return _WHOLE_WORD
    if token.starts_word:
        return _FIRST
    return _LAST if token.ends_word else _INNER


def _build_vocabulary(
    word: Ints, suffixes: list[list[int]], tokens: list[Token]
) -> tuple[tuple[str, ...], Ints]:
    """Return the texts of the suffixes that `word` uses, and each arc's index among them."""
    texts = [b"", b""]
    for piece, rest in suffixes[len(texts) :]:
        texts.append(tokens[piece].text + texts[rest])
    labels = {"": EPSILON}
    new_label = np.zeros(len(texts), np.int32)
    used_suffixes = np.flatnonzero(np.bincount(word))
    new_label[used_suffixes] = [
        labels.setdefault(texts[suffix].decode(errors="replace"), len(labels))
        for suffix in used_suffixes.tolist()
    ]
    return tuple(labels), new_label[word]


@kernel
def _expand_states(
    first_arc: Ints,
    target: Ints,
    piece: Ints,
    kinds: Ints,
    totals: Floats,
    backward_scores: Floats,
    beam: float,
    max_arcs: int,
) -> tuple[Ints, Ints, Ints]:
    """Split each state of the reversed graph by the suffix of the word that is being read.

    Returns the new arcs as rows of (old arc, source, target, word), each new state's old one, and
    the suffixes as rows of (piece, rest). A word is a suffix. All are empty past `max_arcs`.
    """
    final_state = len(first_arc) - 2
    min_total = backward_scores[0] - beam - 1e-6
    suffixes = [(0, 0), (0, 0)]
    suffix_ids = {-1: 0}
    # A copy is one (state, suffix) pair. The copies of a state form a linked list.
    copy_suffix = [0]
    copy_score = [0.0]
    previous_copy = [-1]
    copy_ids = {-1: 0}
    latest_copy = np.full(final_state + 1, -1, np.int64)
    latest_copy[0] = 0
    new_arcs = [(0, 0, 0, 0)][:0]
    visits = [(0, 0)][:0]
    for state in range(final_state + 1):
        copy = latest_copy[state]
        while copy >= 0 and len(new_arcs) <= max_arcs:
            visits.append((copy, state))
            rest = copy_suffix[copy]
            for arc in range(first_arc[state], first_arc[state + 1]):
                next_state = int(target[arc])
                kind = kinds[piece[arc]]
                total = copy_score[copy] + totals[arc]
                if total + backward_scores[next_state] < min_total or not _can_precede(kind, rest):
                    continue
                extended_suffix = _EMPTY_SUFFIX
                if kind not in (_EMPTY, _SEPARATOR):
                    extended_suffix = suffix_ids.setdefault(
                        (rest << 32) + int(piece[arc]), len(suffixes)
                    )
                    if extended_suffix == len(suffixes):
                        suffixes.append((int(piece[arc]), rest))
                for choice in range(1 + (kind in (_INNER, _LAST))):
                    suffix, word = _consume_piece(kind, choice, rest, extended_suffix)
                    if next_state == final_state and suffix > _AT_BOUNDARY:
                        continue
                    next_copy = copy_ids.setdefault(
                        (next_state << 32) + suffix * (next_state < final_state), len(copy_score)
                    )
                    if next_copy == len(copy_score):
                        previous_copy.append(latest_copy[next_state])
                        copy_suffix.append(suffix)
                        copy_score.append(total)
                        latest_copy[next_state] = next_copy
                    copy_score[next_copy] = max(copy_score[next_copy], total)
                    new_arcs.append((arc, copy, next_copy, word))
            copy = previous_copy[copy]
    if len(new_arcs) > max_arcs:
        empty = np.zeros((0, 4), np.int64)
        return empty, empty[:, 0].copy(), empty
    arcs, old_state = _connect_copies(np.array(new_arcs), np.array(visits))
    return arcs, old_state, np.array(suffixes)


@inner_kernel
def _can_precede(kind: int, suffix: int) -> bool:
    if kind in (_LAST, _SEPARATOR, _WHOLE_WORD):
        return suffix <= _AT_BOUNDARY
    return kind == _EMPTY or suffix != _AT_BOUNDARY


@inner_kernel
def _consume_piece(kind: int, choice: int, rest: int, extended_suffix: int) -> tuple[int, int]:
    """Return the suffix after a piece, and the word that it completes.

    An unmarked piece lies inside a word if `choice` is 0, and begins one if it is 1.
    """
    if kind == _EMPTY:
        return rest, _EMPTY_SUFFIX
    if kind not in (_INNER, _LAST):
        return _EMPTY_SUFFIX, extended_suffix
    return (_AT_BOUNDARY, extended_suffix) if choice else (extended_suffix, _EMPTY_SUFFIX)


@kernel
def _connect_copies(new_arcs: Ints, visits: Ints) -> tuple[Ints, Ints]:
    """Number the copies in the order of their visits, and drop the arcs to dead ends."""
    state_of_copy = np.empty(len(visits), np.int64)
    for index in range(len(visits)):
        state_of_copy[visits[index, 0]] = index
    reaches_end = np.zeros(len(visits), np.bool_)
    reaches_end[-1] = True
    output_start = len(new_arcs)
    for row in range(len(new_arcs) - 1, -1, -1):
        source = state_of_copy[new_arcs[row, 1]]
        target = state_of_copy[new_arcs[row, 2]]
        if reaches_end[target]:
            reaches_end[source] = True
            output_start -= 1
            new_arcs[output_start, 0] = new_arcs[row, 0]
            new_arcs[output_start, 1] = source
            new_arcs[output_start, 2] = target
            new_arcs[output_start, 3] = new_arcs[row, 3]
    return new_arcs[output_start:].copy(), visits[:, 1].copy()
