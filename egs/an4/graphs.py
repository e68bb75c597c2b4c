"""Decoding graphs, made with k2's own operations as icefall makes them."""

from pathlib import Path

import k2
import kaldilm
import torch


def read_g(arpa: Path, order: int, lang: Path) -> k2.Fsa:
    """Read an ARPA file as a word acceptor with epsilon back-off arcs."""
    text = kaldilm.arpa2fst(
        str(arpa), disambig_symbol="#0", read_symbol_table=str(lang / "words.txt"), max_order=order
    )
    graph = k2.Fsa.from_openfst(text, acceptor=False)
    return k2.arc_sort(k2.Fsa.from_dict({"arcs": graph.invert().as_dict()["arcs"]}))


def make_hlg(grammar: k2.Fsa, lang: Path) -> k2.Fsa:
    """Compile HLG, with ragged `aux_labels` and `lm_scores`."""
    words, tokens = (k2.SymbolTable.from_file(lang / f"{name}.txt") for name in ("words", "tokens"))
    arcs, state_count = [], 1
    for line in (lang / "lexicon.txt").read_text("utf-8").splitlines():
        word, *spelling = line.split()
        # A disambiguation symbol separates a word from those of which it is a prefix.
        labels = [*(tokens[token] for token in spelling), len(tokens)]
        path = [0, *range(state_count, state_count + len(spelling)), 0]
        state_count += len(spelling)
        arcs += [
            (path[index], path[index + 1], label, words[word] * (index == 0))
            for index, label in enumerate(labels)
        ]
    rows = (" ".join(map(str, (*arc, 0))) for arc in sorted([*arcs, (0, state_count, -1, -1)]))
    lexicon = k2.arc_sort(k2.Fsa.from_str("\n".join((*rows, str(state_count))), acceptor=False))

    grammar = k2.arc_sort(k2.connect(k2.remove_epsilon(grammar)))
    grammar.aux_labels = grammar.labels.clone()
    lg = k2.connect(k2.determinize(k2.connect(k2.compose(lexicon, grammar))))
    lg.labels = lg.labels.masked_fill(lg.labels == len(tokens), 0)
    lg.aux_labels = lg.aux_labels.remove_values_eq(0)
    lg = k2.connect(k2.remove_epsilon(lg))
    lg.aux_labels = lg.aux_labels.remove_values_eq(0)
    topology = k2.arc_sort(k2.ctc_topo(len(tokens) - 1))
    hlg = k2.arc_sort(k2.connect(k2.compose(topology, k2.arc_sort(lg), inner_labels="tokens")))
    hlg.lm_scores = hlg.scores.clone()
    return hlg


def get_lattice(
    scores: torch.Tensor, frames: torch.Tensor, graph: k2.Fsa, beam: float = 8
) -> k2.Fsa:
    segments = torch.stack((torch.arange(len(frames)), 0 * frames, frames), dim=1).int()
    return k2.intersect_dense_pruned(
        graph, k2.DenseFsaVec(scores, segments), max(20, beam), beam, 30, 10_000
    )


def prepare_rescoring_graph(grammar: k2.Fsa) -> k2.Fsa:
    grammar = k2.arc_sort(k2.add_epsilon_self_loops(k2.create_fsa_vec([grammar])))
    grammar.lm_scores = grammar.scores.clone()
    return grammar


def intersect_whole_lattice(lattice: k2.Fsa, grammar: k2.Fsa) -> k2.Fsa:
    """The baseline: k2's intersection with G, as in icefall's whole-lattice rescoring."""
    words = lattice.clone()
    words.scores = words.scores - words.lm_scores
    del words.lm_scores
    same_g = torch.zeros(lattice.shape[0], dtype=torch.int32)
    product = k2.intersect_device(grammar, k2.invert(words), same_g, sorted_match_a=True)
    product = k2.top_sort(k2.connect(product))
    product.words = (product.labels > 0).float()
    product.acoustic_scores = product.scores - product.lm_scores
    return k2.invert(product)


def find_best_paths(product: k2.Fsa, lm_scale: float, word_bonus: float = 0.0) -> k2.Fsa:
    product.scores = (
        product.acoustic_scores / lm_scale + product.lm_scores + word_bonus * product.words
    )
    return k2.shortest_path(product, use_double_scores=True)


def get_texts(paths: k2.Fsa) -> list[list[int]]:
    shape, outputs = paths.arcs.shape().remove_axis(1), paths.aux_labels
    if isinstance(outputs, k2.RaggedTensor):
        shape, outputs = shape.compose(outputs.shape).remove_axis(1), outputs.values
    return list(k2.RaggedTensor(shape, outputs).remove_values_leq(0).tolist())
