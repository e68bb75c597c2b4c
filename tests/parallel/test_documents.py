from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from semlat.parallel.documents import map_documents, select_shard

seeds = st.integers(0, 1 << 30)


def generate_corpus(seed, shuffled):
    random = np.random.default_rng(seed)
    names = np.sort(random.integers(12, size=40))
    documents = {f"u{index}": f"d{name}" for index, name in enumerate(names) if name % 4}
    order = random.permutation(40)[:35] if shuffled else range(40)
    return [SimpleNamespace(id=f"u{index}") for index in order], documents


@given(seeds, st.integers(1, 30))
def test_map_documents_preserves_order_when_mapper_reads_ahead(seed, read_ahead_count):
    utterances, documents = generate_corpus(seed, shuffled=True)

    def map_in_batches(groups):
        groups = iter(groups)
        while batch := [group for _, group in zip(range(read_ahead_count), groups, strict=False)]:
            yield from (
                [(item.id, {other.id for other in group}) for item in group] for group in batch
            )

    outcomes = list(map_documents(map_in_batches, utterances, documents))
    ids = [item.id for item in utterances]
    assert [id for id, _ in outcomes] == ids
    for id, context in outcomes:
        assert context == {
            item for item in ids if documents.get(item, item) == documents.get(id, id)
        }


@given(seeds, st.integers(1, 50), st.booleans())
def test_select_shard_partitions_whole_documents(seed, count, shuffled):
    utterances, documents = generate_corpus(seed, shuffled)
    shards = [
        list(select_shard(lambda: utterances, documents, index, count)) for index in range(count)
    ]
    joined = [item for shard in shards for item in shard]
    assert sorted(item.id for item in joined) == sorted(item.id for item in utterances)
    assert shuffled or joined == utterances
    names = [{documents.get(item.id, item.id) for item in shard} for shard in shards]
    assert sum(map(len, names)) == len(set().union(*names))
    largest = max(list(documents.values()).count(name) for name in documents.values())
    assert max(map(len, shards)) <= len(utterances) / count + largest
