import inspect
import itertools
import logging
import math

import k2
import pytest

import semlat
from semlat import InputError
from semlat.k2 import constrain, get_results, n_best, one_best_with_confidence, rescore_with_ngram


def enumerate_texts(fsa, decode_ids):
    """By brute force: the best total of each text, and its summed probability."""
    arcs, outputs = fsa.arcs.values()[:, :2].tolist(), fsa.aux_labels.tolist()
    reached = {0: {(): (0.0, 1.0)}}
    for (source, target), output, score in zip(arcs, outputs, fsa.scores.tolist(), strict=True):
        new_ids = tuple(id for id in (output if isinstance(output, list) else [output]) if id > 0)
        for ids, (best, mass) in reached.get(source, {}).items():
            old = reached.setdefault(target, {}).get(ids + new_ids, (-math.inf, 0.0))
            reached[target][ids + new_ids] = (
                max(old[0], best + score),
                old[1] + mass * math.exp(score),
            )
    texts = {}
    for ids, (best, mass) in reached[max(reached)].items():
        old = texts.get(decode_ids(ids), (-math.inf, 0.0))
        texts[decode_ids(ids)] = max(old[0], best), old[1] + mass
    return texts


def test_n_best_is_exact(asr, kind):
    lattice, table = asr.build_lattice(
        kind, ["TURN ON", "A SAIL"], noise=2.2, beam={"H": 5}.get(kind)
    )
    paths, shape = n_best(lattice, table, 12)
    actual = list(
        zip(
            asr.get_best_texts(paths, table),
            paths.get_tot_scores(True, False).tolist(),
            strict=True,
        )
    )
    for index, (begin, end) in enumerate(itertools.pairwise(shape.row_splits(1).tolist())):
        texts = enumerate_texts(lattice[index], lambda ids: asr.decode_ids(ids, table))
        expected = sorted(((text, best) for text, (best, _) in texts.items()), key=lambda x: -x[1])
        assert len(expected) > 3
        assert [total for _, total in actual[begin:end]] == pytest.approx(
            [x for _, x in expected[:12]], abs=1e-4
        )
        assert len(dict(actual[begin:end])) == end - begin
        assert all(
            total == pytest.approx(texts[text][0], abs=1e-4) for text, total in actual[begin:end]
        )


def test_one_best_has_word_times_and_confidence(asr, kind):
    lattice, table = asr.build_lattice(kind, ["TURN ON THE LIGHT"], noise=0.1)
    paths = one_best_with_confidence(lattice, table, frame_shift=0.1)
    assert asr.get_best_texts(paths, table) == ["TURN ON THE LIGHT"]
    on_words = ~paths.word_confidence.isnan()
    assert (paths.word_confidence[on_words] > 0.9).all()
    lengths = [len(asr.pieces.encode(word)) for word in ("TURN", "ON", "THE", "LIGHT")]
    for start, before, length in zip(
        paths.word_start[on_words], [0, *itertools.accumulate(lengths)], lengths, strict=False
    ):
        assert 0.3 * before <= start <= 0.3 * (before + length)
    (result,) = get_results(lattice, table, frame_shift=0.1)
    assert [word.end for word in result.words] == pytest.approx(paths.word_end[on_words].tolist())


def test_one_best_confidence_is_word_posterior(asr):
    lattice = k2.Fsa.from_str(
        "0 1 5 1 -1\n0 1 6 2 -2\n0 2 0 0 -1\n1 3 0 0 0\n2 3 5 1 -1\n3 4 -1 -1 0\n4", acceptor=False
    )
    confidence = one_best_with_confidence(lattice, asr.words).word_confidence[0]
    assert confidence == pytest.approx((math.e + 1) / (math.e + 2))


def test_rescore_with_ngram_matches_k2_intersection(asr):
    from egs.an4 import graphs

    lattice, table = asr.build_lattice("HLG", noise=3.0)
    bigram = graphs.prepare_rescoring_graph(graphs.read_g(asr.lang / "2.arpa", 2, asr.lang))
    product = graphs.intersect_whole_lattice(lattice, bigram)
    expected = {f"lm_scale_{scale}": graphs.find_best_paths(product, scale) for scale in (0.5, 8.0)}
    model = semlat.load_lm(asr.lang / "2.arpa")
    actual = rescore_with_ngram(lattice, table, model, [0.5, 8.0])
    assert list(actual) == list(expected) == ["lm_scale_0.5", "lm_scale_8.0"]
    assert graphs.get_texts(actual["lm_scale_0.5"]) != graphs.get_texts(actual["lm_scale_8.0"])
    for key, paths in actual.items():
        exact = [model.score_sentence(text.split()) for text in asr.get_best_texts(paths, table)]
        assert paths.lm_scores.sum().item() == pytest.approx(sum(exact), abs=1e-3)
        # k2 can back off only along an epsilon of the lattice, and so may miss a path.
        gain = paths.get_tot_scores(True, False) - expected[key].get_tot_scores(True, False)
        assert gain.min() > -1e-3
        assert (gain < 1e-3).sum() >= 5


def test_constrain_prunes_dense_lattice_with_warning(asr, kind, grammar, caplog):
    lattice, table = asr.build_lattice(kind, ["THE SHIP WILL SAIL", "A"], noise=2.2)
    with caplog.at_level(logging.WARNING):
        result = constrain(lattice, table, grammar("S -> 'go'"), max_arcs=70)
    assert result[0].num_arcs <= 70 < lattice[0].num_arcs
    assert result.pruned_to[0] > 0
    assert [*result[0].pruned_to, *result[1].pruned_to] == result.pruned_to
    assert "0 is too dense" in caplog.text
    assert asr.get_best_texts(result, table) == asr.get_best_texts(lattice, table)
    assert constrain(lattice, table, grammar("S -> 'go'")).pruned_to[1] is None


def test_n_best_rejects_invalid_input(asr):
    hlg, h = asr.build_lattice("HLG")[0], asr.build_lattice("H")[0]
    cases = [
        (hlg, k2.SymbolTable.from_str("<eps> 0\nA 1"), r"word id \d+ is not in the word table"),
        (hlg, asr.pieces, "lists tokens, but the lattice's outputs are word ids"),
        (
            h,
            k2.SymbolTable.from_str(
                "".join(
                    f"{x} {id}\n"
                    for id, x in enumerate(
                        ["<eps>", *map("W{}".format, range(50)), "#0", "<s>", "</s>"]
                    )
                )
            ),
            "lists words, but",
        ),
        (k2.linear_fsa([[1, 2]]), asr.words, "no output labels"),
        (asr.hlg, asr.words, "has a cycle"),
    ]
    for lattice, table, message in cases:
        with pytest.raises(InputError, match=message):
            n_best(lattice, table, 2)


@pytest.mark.parametrize(
    ("function_name", "parameter", "value"),
    [
        ("constrain", "lattice", None),
        ("constrain", "word_table", {1: "A"}),
        ("constrain", "grammar", 3),
        ("constrain", "target", 3),
        ("constrain", "weights", 0.5),
        ("get_meanings", "best_paths", [[1]]),
        ("get_results", "rescorer", "lm.arpa"),
        ("add_semantic_scores", "lattice", "batch.pt"),
        ("add_semantic_scores", "context", {}),
        ("add_semantic_scores", "scorer", "wordnet"),
        ("add_semantic_scores", "documents", 3),
        ("add_semantic_scores", "ids", 3),
        ("rescore_with", "rescorer", None),
        ("rescore_with_ngram", "lm", [0.5]),
        ("rescore_with_semantics", "lm_scale_list", "0.5"),
    ],
)
def test_wrong_type_raises_type_error_naming_parameter(asr, function_name, parameter, value):
    function = getattr(semlat.k2, function_name)
    lattice, table = asr.build_lattice("HLG", ["TURN ON"])
    valid = {"lattice": lattice, "best_paths": lattice, "word_table": table}
    valid["grammar"] = semlat.Grammar.from_phrases(["turn on"])
    arguments = {
        name: valid[name] for name in inspect.signature(function).parameters if name in valid
    }
    with pytest.raises(TypeError, match=f"^{parameter} must be .*, got {type(value).__name__}"):
        function(**arguments | {parameter: value})
