"""A grammar as G, LG or HLG, so that it can guide a recogniser's first pass.

None has epsilons or disambiguation symbols, so each is ready to decode with.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csgraph, csr_array

from semlat.arrays import Ints, compute_row_splits, concatenate_ranges
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, SemlatError
from semlat.files import PathLike, open_output
from semlat.formats.graphs import Transducer, format_k2_graph, format_openfst_graph
from semlat.formats.symbol_tables import SymbolTable
from semlat.formats.tables import read_lexicon
from semlat.grammar import network
from semlat.grammar.automaton import MAX_EXPANDED_ARCS, Automaton, expand_grammar
from semlat.grammar.depth import limit_embedding_depth
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.lattice import END
from semlat.lattice.symbols import is_special_symbol, normalize_word
from semlat.tokens.lexicon import Speller
from semlat.tokens.oov_words import warn_of_oov_words
from semlat.tokens.segmentation import TokenSequence

GRAPHS = ("G", "LG", "HLG")
MAX_GRAPH_ARCS = 50_000_000

_OPTIONAL_SILENCE = "SIL"


def compile_grammar(
    grammar: Grammar | PathLike,
    lang: PathLike,
    output: PathLike,
    graph: str = "HLG",
    *,
    depth: int | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> Transducer:
    """Compile a grammar to a decoding graph, write it to `output`, and return its arcs.

    Args:
        grammar: A grammar, or a path that `load_grammar` takes.
        lang: An icefall `lang` directory, with `words.txt` and, except for G, `tokens.txt`.
        output: Written for k2 if it ends in `.pt`, and otherwise as OpenFst text. In that text
            HLG's token ids are one higher, since 0 is epsilon and not the blank.
        graph: "G", "LG" or "HLG".
        depth: The maximum embedding depth, for a grammar that is not finite-state.
        encoding: The encoding of the text files that are read.

    Raises:
        SemlatError: If the graph is empty or too large, or needs `depth`.
        TypeError: If `grammar` is neither a Grammar nor a path.
    """
    grammar = resolve_grammar(grammar, encoding)
    if graph not in GRAPHS:
        raise SemlatError(f"graph must be one of {', '.join(GRAPHS)}, got {graph!r}")
    words = SymbolTable.read(Path(lang, "words.txt"), encoding)
    transducer = _build_word_graph(*_expand_to_automaton(grammar, depth), words)
    if graph != "G":
        transducer = _compose_with_lexicon(transducer, words, Path(lang), encoding)
    if graph == "HLG":
        transducer = _compose_with_ctc_topology(transducer)
    with open_output(output) as stream:
        if Path(output).suffix == ".pt":
            stream.write(format_k2_graph(transducer, has_ctc_topology=graph == "HLG"))
        else:
            stream.write(
                format_openfst_graph(transducer._replace(label=transducer.label + (graph == "HLG")))
            )
    return transducer


def _expand_to_automaton(grammar: Grammar, depth: int | None) -> tuple[Automaton, list[str]]:
    """Return the grammar's automaton, and the word of each label."""
    if automaton := grammar.feature_free and expand_grammar(grammar.feature_free):
        return automaton, grammar.network.words
    if grammar.feature_free and not grammar.feature_free.rules:
        raise SemlatError("the grammar accepts nothing; are its lists supplied?")
    if depth is None:
        raise SemlatError(
            f"this grammar is not finite-state within {MAX_EXPANDED_ARCS:,} arcs; "
            "if its rules nest inside themselves, cut that with --depth N"
        )
    limited_grammar = limit_embedding_depth(grammar, depth)
    if automaton := limited_grammar.feature_free and expand_grammar(limited_grammar.feature_free):
        return automaton, limited_grammar.network.words
    raise SemlatError(
        f"cut at depth {depth}, this grammar is empty or has over {MAX_EXPANDED_ARCS:,} arcs"
    )


def _build_word_graph(
    automaton: Automaton, vocabulary: list[str], table: SymbolTable
) -> Transducer:
    oov_words = set(table.find_oov_words(vocabulary[network.OTHER + 1 :]))
    warn_of_oov_words(sorted(oov_words), table.name)
    ids: list[Sequence[int]] = [()] * (network.OTHER + 1)
    ids[network.END] = [0]
    if (automaton.word == network.ANY).any():  # free text
        ids[network.ANY] = [id for id, word in table.items() if not is_special_symbol(word)]
    ids += [() if word in oov_words else table.get_ids([word]) for word in vocabulary[len(ids) :]]
    arc, choice = _expand_alternatives(
        np.array([len(word_ids) for word_ids in ids]), automaton.word
    )
    source = automaton.source
    target = np.where(automaton.word == network.END, END, automaton.target)
    word = np.array([id for word_ids in ids for id in word_ids])[choice]
    return _trim_graph(Transducer(source[arc], target[arc], word, word, automaton.weight[arc]))


def _compose_with_lexicon(
    graph: Transducer, words: SymbolTable, lang: Path, encoding: str
) -> Transducer:
    """Return LG, in which the words that leave a state share token prefixes.

    A word is output on its first unshared arc. Weights are pushed, so that each prefix has the
    weight of its best word.
    """
    tokens = SymbolTable.read(lang / "tokens.txt", encoding)
    word_ids = np.unique(graph.output)  # the first is the final arcs' 0
    spellings = _tokenize_words(words.get_words(word_ids[1:].tolist()), tokens, lang, encoding)
    spellings.insert(0, [(0,)])
    counts = np.array([len(values) for values in spellings])
    graph = _trim_graph(graph.take(np.flatnonzero(counts[np.searchsorted(word_ids, graph.output)])))
    arc, choice = _expand_alternatives(counts, np.searchsorted(word_ids, graph.output))
    flat_sequences = [spelling for values in spellings for spelling in values]
    lengths = np.array([len(values) for values in flat_sequences])
    flat = np.concatenate(flat_sequences)
    cursor = compute_row_splits(lengths)[choice]
    state, target, _, output, residual_weight = graph.take(arc)
    remaining_lengths = lengths[choice]
    num_states = graph.num_states
    parts = []
    while len(state):
        token = flat[cursor]
        ends = remaining_lengths == 1
        parts.append(
            Transducer(state, target, token, output, residual_weight).take(np.flatnonzero(ends))
        )
        state, target, token, output, residual_weight, cursor, remaining_lengths = (
            values[~ends]
            for values in (
                state,
                target,
                token,
                output,
                residual_weight,
                cursor + 1,
                remaining_lengths - 1,
            )
        )
        _, first, node, size = np.unique(state << 32 | token, True, True, True)
        pushed_weight = np.full(len(first), -np.inf)
        np.maximum.at(pushed_weight, node, residual_weight)
        new_states = num_states + np.arange(len(first))
        parts.append(
            Transducer(
                state[first], new_states, token[first], output[first] * (size == 1), pushed_weight
            )
        )
        state = new_states[node]
        output = output * (size[node] > 1)
        residual_weight = residual_weight - pushed_weight[node]
        num_states += len(first)
    if _OPTIONAL_SILENCE in dict(tokens.items()).values():
        boundary_states = np.arange(graph.num_states)
        silence = tokens.get_ids([_OPTIONAL_SILENCE] * graph.num_states)
        parts.append(
            Transducer(
                boundary_states,
                boundary_states,
                np.array(silence),
                0 * boundary_states,
                0.0 * boundary_states,
            )
        )
    return _concatenate_arcs(parts)


def _tokenize_words(
    words: list[str], tokens: SymbolTable, lang: Path, encoding: str
) -> list[list[TokenSequence]]:
    if (path := lang / "lexicon.txt").exists():
        lexicon = read_lexicon(path, encoding)
        token_sequences = [
            [tuple(tokens.get_ids(sequence)) for sequence in lexicon.get(normalize_word(word), ())]
            for word in words
        ]
    else:
        model = lang / "bpe.model"
        speller = Speller.read(model if model.exists() else lang / "tokens.txt", None, encoding)
        token_sequences = [speller.list_encodings(word) for word in words]
    warn_of_oov_words(
        [word for word, sequence in zip(words, token_sequences, strict=True) if not sequence],
        str(lang),
    )
    return token_sequences


def _compose_with_ctc_topology(graph: Transducer) -> Transducer:
    """Return HLG, whose states are pairs of a state of `graph` and the last token or blank."""
    graph = graph.take(np.argsort(graph.source, kind="stable"))
    entered = graph.target << 32 | graph.label
    pairs = np.union1d(np.arange(graph.num_states) << 32, entered[graph.target != END])
    state = pairs >> 32
    last = pairs & 0xFFFFFFFF
    source, arc = _expand_alternatives(np.bincount(graph.source), state)
    target = np.where(graph.target == END, END, np.searchsorted(pairs, entered))[arc]
    next_arcs = graph.take(arc)._replace(source=source, target=target)
    # The same token again is a repeat, unless a blank comes between.
    next_arcs = next_arcs.take(np.flatnonzero((next_arcs.label != last[source]) | (target == END)))
    states = np.arange(len(pairs))
    zeros = np.zeros_like(pairs)
    repeats = Transducer(states, states, last, zeros, 0.0 * zeros)
    blanks = Transducer(states, np.searchsorted(pairs, state << 32), zeros, zeros, 0.0 * zeros)
    return _concatenate_arcs([next_arcs, repeats, blanks.take(np.flatnonzero(last))])


def _expand_alternatives(counts: Ints, kind: Ints) -> tuple[Ints, Ints]:
    """Repeat index i `counts[kind[i]]` times, and return also each alternative's flat index."""
    if counts[kind].sum() > MAX_GRAPH_ARCS:
        raise SemlatError(f"the graph would have over {MAX_GRAPH_ARCS:,} arcs")
    return np.repeat(np.arange(len(kind)), counts[kind]), concatenate_ranges(
        compute_row_splits(counts)[kind], counts[kind]
    )


def _concatenate_arcs(parts: Sequence[Transducer]) -> Transducer:
    return Transducer._make(map(np.concatenate, zip(*parts, strict=True)))


def _trim_graph(graph: Transducer) -> Transducer:
    """Remove the states that lie on no path from the start to the end."""
    end = int(max(graph.source.max(initial=0), graph.target.max(initial=0))) + 1
    target = np.where(graph.target == END, end, graph.target)
    adjacency = csr_array((np.ones(len(target)), (graph.source, target)), shape=(end + 1, end + 1))
    reached = (
        csgraph.breadth_first_order(matrix, start)[0]
        for matrix, start in ((adjacency, 0), (adjacency.T, end))
    )
    if not len(connected_states := np.intersect1d(*reached)):
        raise InputError("the lang directory lacks a word of every sentence in the grammar")
    graph = graph.take(
        np.flatnonzero(np.isin(graph.source, connected_states) & np.isin(target, connected_states))
    )
    target = np.where(graph.target == END, END, np.searchsorted(connected_states, graph.target))
    return graph._replace(source=np.searchsorted(connected_states, graph.source), target=target)
