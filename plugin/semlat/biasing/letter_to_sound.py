"""A letter-to-sound decision tree that pronounces about a million letters in 0.1 s.

Each letter is classified by its neighbours in a fixed order, and a context is stored only if it
changes the prediction of the shorter context (IGTree: Daelemans, van den Bosch and Weijters, 1997).
"""

from collections.abc import Sequence

import numpy as np

from semlat.arrays import Ints, unpack_words
from semlat.biasing.prefix_tree import ABSENT, ROOT, PrefixTree, build_prefix_tree, find_child
from semlat.jit import inner_kernel
from semlat.phonetics.letters import align_letters

SPACE = ord(" ")

_CONTEXT_OFFSETS = (0, 1, -1, 2, -2, 3, -3, 4)
_PHONE_RADIX = 64
"""A letter has up to two phones, stored as `first * _PHONE_RADIX + second`; 0 is no phone."""


def train_letter_to_sound(
    entries: Sequence[tuple[str, Sequence[str]]], phone_ids: dict[str, int]
) -> PrefixTree:
    """Train on (ASCII word, phones) pairs. `phone_ids` must be in [1, 63]."""
    aligned = align_letters(entries)
    letters = np.array([SPACE, *map(ord, unpack_words(aligned["alphabet"]))])[aligned["letters"]]
    phones = np.array([0, *map(phone_ids.get, unpack_words(aligned["phones"]))])[aligned["sound"]]
    positions = np.flatnonzero(letters != SPACE)
    sounds = phones[positions, 0] * _PHONE_RADIX + phones[positions, 1]
    # Words are padded with several spaces, so that no context reaches a neighbouring word.
    contexts = np.pad(letters, (4, 4), constant_values=SPACE)[
        positions[:, None] + np.array(_CONTEXT_OFFSETS) + 4
    ]
    groups = np.zeros(len(positions), np.int64)
    predictions = np.full(len(positions), ABSENT)
    rules: dict[tuple[int, ...], int] = {}
    for depth in range(len(_CONTEXT_OFFSETS)):
        keys = groups * 128 + contexts[:, depth]
        _, examples, groups = np.unique(keys, return_index=True, return_inverse=True)
        pairs, counts = np.unique(groups * _PHONE_RADIX**2 + sounds, return_counts=True)
        pair_groups, pair_sounds = np.divmod(pairs, _PHONE_RADIX**2)
        inherited = predictions[examples]
        order = np.lexsort((pair_sounds == inherited[pair_groups], counts, pair_groups))
        modes = pair_sounds[order[np.cumsum(np.bincount(pair_groups)) - 1]]
        is_changed = modes != inherited
        changed_contexts = map(tuple, contexts[examples[is_changed], : depth + 1].tolist())
        rules.update(zip(changed_contexts, modes[is_changed].tolist(), strict=True))
        predictions = modes[groups]
    return build_prefix_tree(rules)


@inner_kernel
def predict_phones(tree: PrefixTree, word: Ints, phones: Ints, phone_count: int) -> int:
    """Append the phones of `word` (code points) to `phones[:phone_count]`; return the new count."""
    for position in range(len(word)):
        node = ROOT
        sound = 0
        for offset in _CONTEXT_OFFSETS:
            index = position + offset
            node = find_child(tree, node, int(word[index]) if 0 <= index < len(word) else SPACE)
            if node == ABSENT:
                break
            if tree.values[node] != ABSENT:
                sound = int(tree.values[node])
        for phone in divmod(sound, _PHONE_RADIX):
            if phone:
                phones[phone_count] = phone
                phone_count += 1
    return phone_count
