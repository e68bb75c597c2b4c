"""The first training step: a classification tree over the tags, proposed for its user to edit."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array

from semlat.errors import InputError
from semlat.grammar.descriptions import format_suggestion
from semlat.grammar.hierarchy import MeaningTree
from semlat.grammar.model import strip_layer

Profile = Counter[object]
"""The counts of the tokens inside a category, and of those directly before and after it."""

_MIN_SIMILARITY = 0.4


def propose_tree(levels: Mapping[str, Mapping[str, Profile]]) -> MeaningTree:
    """Cluster each level's categories under `any_LEVEL`, as `like_` plus the most frequent name."""
    used_names = {strip_layer(name) for profiles in levels.values() for name in profiles}

    def make_unique_name(name: str) -> str:
        while name in used_names:
            name += "_"
        used_names.add(name)
        return name

    kinds: dict[str, list[str]] = {}
    for level, profiles in levels.items():
        children = kinds[make_unique_name(f"any_{level}")] = []
        for group in _cluster_profiles(profiles):
            if 1 < len(group) < len(profiles):
                children.append(parent := make_unique_name(f"like_{strip_layer(group[0])}"))
                kinds[parent] = group
            else:
                children += group
    return MeaningTree(kinds)


def resolve_tree(tree: MeaningTree, categories: Collection[str]) -> MeaningTree:
    """Add the level to each name of a user's `tree` that omits it.

    Raises:
        InputError: If a leaf of `tree` is not in `categories`.
    """
    by_label = {strip_layer(name): name for name in categories}
    tree = tree.with_renamed_categories(
        lambda name: name if name in categories else by_label.get(name, name)
    )
    if unknown := sorted(tree.categories - tree.kinds.keys() - set(categories)):
        name = strip_layer(unknown[0])
        raise InputError(
            f"the tree has {name}, which no example has{format_suggestion(name, by_label)}"
        )
    return tree


def _cluster_profiles(profiles: Mapping[str, Profile]) -> list[list[str]]:
    """Cluster by average linkage on the Bhattacharyya coefficient, most frequent first."""
    names = sorted(profiles, key=lambda name: (-profiles[name].total(), name))
    if len(names) < 2:
        return [names]
    columns: dict[object, int] = {}
    cells = [
        (row, columns.setdefault(key, len(columns)), count)
        for row, name in enumerate(names)
        for key, count in profiles[name].items()
    ]
    row, column, count = np.array(cells).T
    sqrt_probabilities = csr_array((np.sqrt(count / np.bincount(row, count)[row]), (row, column)))
    distances = np.maximum(
        1 - (sqrt_probabilities @ sqrt_probabilities.T).toarray()[np.triu_indices(len(names), 1)], 0
    )
    cluster_ids = hierarchy.fcluster(
        hierarchy.linkage(distances, "average"), 1 - _MIN_SIMILARITY, "distance"
    )
    groups = defaultdict(list)
    for name, cluster_id in zip(names, cluster_ids, strict=True):
        groups[cluster_id].append(name)
    return list(groups.values())
