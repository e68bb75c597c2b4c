"""The graphs with which lattices are intersected: a word automaton, and a lexicon of tokens."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

import k2
import numpy as np
import torch

from semlat.arrays import Array, Floats, Ints
from semlat.formats.k2_arrays import FINAL_LABEL, stack_arc_columns
from semlat.formats.symbol_tables import SymbolTable
from semlat.grammar import network
from semlat.grammar.automaton import Automaton
from semlat.k2.to_fsa import build_fsa_vec
from semlat.lattice import EPSILON
from semlat.lattice.symbols import PUNCTUATION, normalize_word
from semlat.lattice.token_notation import Token, TokenKind, parse_token

UNLISTED_WORD = "<unk>"

_UNLISTED = 1
_FIRST_WORD = 2
_WORD_START, _WORD_END, _IN_UNLISTED_WORD = range(3)
"""The lexicon's states other than prefixes. After `_WORD_END` a token must mark a boundary."""
_MAX_CACHED_LEXICONS = 8


def build_word_acceptor(
    automaton: Automaton, used_labels: Ints, any_labels: Ints, device: torch.device
) -> k2.Fsa:
    """Return the arcs of `automaton` for `used_labels`, with its weights also as `added_scores`.

    An arc on any word becomes one for each of `any_labels`.
    """
    any_arcs = np.flatnonzero(automaton.word == network.ANY)
    word_arcs = np.flatnonzero(np.isin(automaton.word, [network.END, *used_labels]))
    arc = np.append(word_arcs, np.repeat(any_arcs, len(any_labels)))
    label = np.append(automaton.word[word_arcs], np.tile(any_labels, len(any_arcs)))
    label = np.where(label == network.END, FINAL_LABEL, label)
    weight = automaton.weight[arc]
    columns = automaton.source[arc], automaton.target[arc], label, weight
    return _build_graph(*columns, device, added_scores=weight.astype(np.float32))


@functools.lru_cache(maxsize=_MAX_CACHED_LEXICONS)
def parse_table(table: SymbolTable) -> dict[int, Token]:
    return {id: parse_token(name, table.notation) for id, name in table.items()}


@functools.lru_cache(maxsize=_MAX_CACHED_LEXICONS)
def build_lexicon(
    table: SymbolTable, words: tuple[str, ...], has_unlisted: bool, device: torch.device
) -> k2.Fsa:
    """Return a graph that accepts every tokenization of sequences of the normalized `words`.

    Case and surrounding punctuation are ignored. On the last token of a word, the attribute
    `word_indices` has its index in `["", UNLISTED_WORD, *words]`. With `has_unlisted`, any word is
    also accepted as `UNLISTED_WORD`. Tokens without text must be epsilon in the lattice.
    """
    tokens = {id: token for id, token in parse_table(table).items() if not is_epsilon(token)}
    arcs = {(state, 0, FINAL_LABEL, EPSILON) for state in range(_IN_UNLISTED_WORD + 1)}
    arcs.update(_iterate_word_arcs(tokens, words))
    for id, token in tokens.items():
        if token.kind in (TokenKind.SEPARATOR, TokenKind.PUNCTUATION):
            for state in range(_IN_UNLISTED_WORD + 1):
                is_boundary = token.starts_word or token.ends_word
                arcs.add((state, _WORD_START if is_boundary else state, id, EPSILON))
        elif has_unlisted:
            if token.kind is TokenKind.UNKNOWN:
                token = token._replace(starts_word=True, ends_word=True)
            target = _WORD_START if token.ends_word else _IN_UNLISTED_WORD
            arcs.update((state, target, id, _UNLISTED) for state in _list_word_sources(token))
            if not token.starts_word:
                arcs.add((_IN_UNLISTED_WORD, target, id, EPSILON))
    source, target, label, word = np.array([*arcs]).T
    weight = np.zeros(len(source))
    return _build_graph(source, target, label, weight, device, word_indices=word.astype(np.int32))


def is_epsilon(token: Token) -> bool:
    return not token.text and token.kind is not TokenKind.SEPARATOR


def _list_word_sources(token: Token) -> Sequence[int]:
    """Return the states in which `token` can be the first of a word."""
    return range(_IN_UNLISTED_WORD + 1) if token.starts_word else (_WORD_START,)


def _iterate_word_arcs(
    tokens: dict[int, Token], words: Sequence[str]
) -> Iterable[tuple[int, int, int, int]]:
    """Yield the source, target, token and word index of each arc of the trie of `words`."""
    # The key is a text, and whether it starts and whether it ends a word.
    ids_by_piece: dict[tuple[bytes, bool, bool], list[int]] = defaultdict(list)
    for id, token in tokens.items():
        if token.kind not in (TokenKind.TEXT, TokenKind.PUNCTUATION):
            continue
        text = normalize_word(token.text.decode(errors="surrogateescape"))
        for is_first in (True,) if token.starts_word else (True, False):
            for is_last in (True,) if token.ends_word else (True, False):
                starts = {text, text.lstrip(PUNCTUATION)} if is_first else {text}
                ends = {start.rstrip(PUNCTUATION) for start in starts} if is_last else set()
                for piece in starts | ends:
                    ids_by_piece[piece.encode(errors="surrogateescape"), is_first, is_last] += [id]
    max_length = max((len(piece) for piece, _, _ in ids_by_piece), default=0)
    states: dict[bytes, int] = {}

    def get_state(prefix: bytes) -> int:
        return states.setdefault(prefix, len(states) + _IN_UNLISTED_WORD + 1)

    for index, word in enumerate(words, _FIRST_WORD):
        spelling = word.encode()
        for end in range(1, len(spelling) + 1):
            is_last = end == len(spelling)
            for begin in range(max(end - max_length, 0), end):
                for id in ids_by_piece.get((spelling[begin:end], not begin, is_last), ()):
                    token = tokens[id]
                    target = _WORD_START if token.ends_word else _WORD_END
                    target = target if is_last else get_state(spelling[:end])
                    sources = [get_state(spelling[:begin])] if begin else _list_word_sources(token)
                    yield from ((source, target, id, index * is_last) for source in sources)


def _build_graph(
    source: Ints,
    target: Ints,
    label: Ints,
    weight: Floats,
    device: torch.device,
    **attributes: Array,
) -> k2.Fsa:
    """Return an arc-sorted FsaVec of one graph, with an epsilon loop on each non-final state."""
    states = np.arange(max(source.max(initial=0), target.max(initial=0)) + 1)
    target = np.append(np.where(label == FINAL_LABEL, len(states), target), states)
    source = np.append(source, states)
    padding = (0, len(states))
    label = np.pad(label, padding)
    order = np.lexsort((target, label.astype(np.uint32), source))
    rows = stack_arc_columns(source, target, label, np.pad(weight, padding))[order]
    graph = build_fsa_vec([rows], device)
    for name, values in attributes.items():
        setattr(graph, name, torch.from_numpy(np.pad(values, padding)[order]).to(device))
    return graph
