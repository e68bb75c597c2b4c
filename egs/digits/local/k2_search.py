"""k2's pruned search over the graph of the finite-state search."""

from collections.abc import Callable

import k2
import numpy as np
import torch

from semlat.arrays import Floats
from semlat.grammar.network import END, NO_WORD
from semlat.search.viterbi.token_passing import NO_STATE, FrameGraph

_MIN_SCORE = -1e4


def build_k2_search(graph: FrameGraph) -> Callable[[Floats, float], list[int]]:
    torch.set_num_threads(1)
    states, arcs = graph
    sizes = states["end_arc"].astype(int) - states["first_arc"]
    source = np.repeat(np.arange(len(states)), sizes)
    pauses = np.flatnonzero(states["blank_target"] != NO_STATE)
    label = np.where(arcs["label"] == END, -1, arcs["label"].astype(int))
    words = np.column_stack(
        (source, arcs["target"], label, arcs["weight"].view(np.int32), arcs["output_label"])
    )
    loops = np.column_stack((pauses, pauses, np.full((len(pauses), 3), NO_WORD)))
    rows = np.concatenate((words, loops)).astype(np.int32)
    rows = torch.from_numpy(rows[np.argsort(rows[:, 0], kind="stable")])
    fsa = k2.Fsa(rows[:, :4].contiguous())
    fsa.output_labels = rows[:, 4].contiguous()
    fsa = k2.create_fsa_vec([k2.arc_sort(fsa)])

    def search(frames: Floats, beam: float) -> list[int]:
        scores = torch.tensor(np.maximum(frames[None, :-1], _MIN_SCORE), dtype=torch.float32)
        dense = k2.DenseFsaVec(scores, torch.tensor([[0, 0, len(frames) - 1]], dtype=torch.int32))
        # The narrowest output beam and no floor on active states are k2's fastest settings.
        lattice = k2.intersect_dense_pruned(fsa, dense, beam, 0.1, 1, len(states))
        output_labels = k2.shortest_path(lattice, use_double_scores=True).output_labels
        return list(output_labels[output_labels > 0].tolist())

    return search
