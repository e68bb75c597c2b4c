import json
import subprocess
import sys

import k2
import pytest
import torch
from egs.an4 import graphs

import semlat
from semlat import InputError, Rescorer
from semlat.k2 import (
    Context,
    TrainableRescorer,
    add_semantic_scores,
    get_results,
    rescore_with_activity,
    rescore_with_ngram,
    rescore_with_semantics,
    save_lattices,
)

TABLE = k2.SymbolTable.from_str("<eps> 0\nTHE 1\nSHIP 2\nSALE 3\nSAIL 4\nREEF 5\nBRIEF 6\n")
SHIP = "0 1 7 1 0\n1 2 8 2 0\n2 3 9 3 -1\n2 3 9 4 -1.01\n3 4 -1 -1 0\n4\n"
AMBIGUOUS, UNAMBIGUOUS = "0 1 1 6 0\n0 1 1 5 -0.2\n1 2 -1 -1 0\n2\n", "0 1 1 5 0\n1 2 -1 -1 0\n2\n"
NO_PATH, NO_WORDS = "0 1 1 5 0\n2 3 -1 -1 0\n3\n", "0 1 0 0 0\n1 2 -1 -1 0\n2\n"


def build_batch(*get_best_texts):
    return k2.create_fsa_vec([k2.Fsa.from_str(text, acceptor=False) for text in get_best_texts])


def get_best_texts(lattices, table=TABLE):
    return [
        " ".join(table[id] for id in ids)
        for ids in graphs.get_texts(k2.shortest_path(lattices, True))
    ]


def test_add_semantic_scores_preserves_topology_and_input():
    lattice = build_batch(SHIP)
    lattice.lm_scores = lattice.scores / 2
    before = lattice.scores.clone()
    scored = add_semantic_scores(lattice, TABLE)
    assert (get_best_texts(lattice), get_best_texts(scored)) == (
        ["THE SHIP SALE"],
        ["THE SHIP SAIL"],
    )
    assert torch.equal(lattice.scores, before)
    assert not hasattr(lattice, "semantic_scores")
    assert torch.equal(scored.arcs.values()[:, :3], lattice.arcs.values()[:, :3])
    assert torch.allclose(scored.lm_scores - scored.semantic_scores, lattice.lm_scores)
    assert torch.allclose(scored.scores - scored.semantic_scores, before)
    assert torch.allclose(add_semantic_scores(scored, TABLE).scores, scored.scores)
    assert torch.equal(add_semantic_scores(lattice[0], TABLE).scores, scored.scores)


def test_add_semantic_scores_handles_multiword_arcs_and_unsorted_states():
    ragged = k2.Fsa.from_str("0 1 7 0\n1 2 8 -1\n1 2 9 -1.01\n2 3 -1 0\n3\n")
    ragged.aux_labels = k2.RaggedTensor([[1], [2, 3], [2, 4], []])
    plain = "0 1 7 1 0\n1 2 8 2 -1\n1 3 9 2 -1.01\n2 4 0 3 0\n3 4 0 4 0\n4 5 -1 -1 0\n5\n"
    unsorted = build_batch("0 3 7 1 0\n1 4 -1 -1 0\n2 1 9 3 -1\n2 1 9 4 -1.01\n3 2 8 2 0\n4\n")
    for pair in ((k2.create_fsa_vec([ragged]), build_batch(plain)), (unsorted, build_batch(SHIP))):
        assert torch.allclose(
            *(add_semantic_scores(x, TABLE).get_tot_scores(True, True) for x in pair)
        )
    assert add_semantic_scores(ragged, TABLE).num_arcs == 4


def test_documents_share_context_across_empty_lattices():
    empty = k2.connect(build_batch(NO_PATH))[0]
    lattices = k2.create_fsa_vec(
        [build_batch(AMBIGUOUS)[0], empty, build_batch(NO_PATH)[0], build_batch(UNAMBIGUOUS)[0]]
    )
    assert get_best_texts(add_semantic_scores(lattices, TABLE)) == ["BRIEF", "", "", "REEF"]
    assert get_best_texts(add_semantic_scores(lattices, TABLE, documents="dddd")) == [
        "REEF",
        "",
        "",
        "REEF",
    ]
    (paths,) = rescore_with_semantics(lattices, TABLE, documents="dddd").values()
    assert get_best_texts(paths) == ["REEF", "", "", "REEF"]
    for only_empty in (k2.create_fsa_vec([empty]), build_batch(NO_PATH), build_batch(NO_WORDS)):
        assert get_best_texts(add_semantic_scores(only_empty, TABLE)) == [""]
        assert graphs.get_texts(rescore_with_semantics(only_empty, TABLE)["semlat"]) == [[]]


@pytest.mark.parametrize(
    "apply", [add_semantic_scores, lambda *a, **k: rescore_with_semantics(*a, **k)["semlat"]]
)
def test_context_persists_across_batches(apply):
    context = Context()
    assert get_best_texts(
        apply(build_batch(UNAMBIGUOUS), TABLE, documents="d", context=context)
    ) == ["REEF"]
    assert get_best_texts(
        apply(build_batch(AMBIGUOUS, AMBIGUOUS), TABLE, documents="de", context=context)
    ) == [
        "REEF",
        "BRIEF",
    ]
    context.forget("d")
    assert get_best_texts(apply(build_batch(AMBIGUOUS), TABLE, documents="d", context=context)) == [
        "BRIEF"
    ]


def test_context_second_pass_sees_whole_document(demo_batch):
    (lattice, table), context, ids = (
        demo_batch,
        Context(),
        [f"talk-{index}" for index in range(1, 13)],
    )
    expected = add_semantic_scores(lattice, table, documents="d" * 12).get_tot_scores(True, False)
    for _ in range(2):
        totals = torch.zeros_like(expected)
        for part in ([9, 0, 4, 11], [1, 2, 10, 3], [8, 7, 6, 5]):
            subset = k2.index_fsa(lattice, torch.tensor(part, dtype=torch.int32))
            options = {
                "documents": "dddd",
                "ids": [ids[index] for index in part],
                "context": context,
            }
            totals[part] = add_semantic_scores(subset, table, **options).get_tot_scores(True, False)
    assert torch.allclose(totals, expected)


@pytest.mark.parametrize("source", ["HLG", "H", "transducer", "words"])
def test_add_semantic_scores_matches_command_line(
    asr, demo_batch, source, cli, write_file, tmp_path
):
    lattice, table = demo_batch if source == "words" else asr.build_lattice(source, noise=2.0)
    ids = [f"u{index}" for index in range(lattice.shape[0])]
    documents = ["a", "b"] * (len(ids) // 2)
    save_lattices(tmp_path / "batch.pt", lattice, table, ids)
    weights = semlat.Weights.of(0.8, -0.5, usage=0.3)
    weights.save(tmp_path / "weights.json")
    documents_path = write_file(
        "documents", "".join(f"{id} {name}\n" for id, name in zip(ids, documents, strict=True))
    )
    run = cli(
        "rescore",
        tmp_path / "batch.pt",
        "--documents",
        documents_path,
        "--weights",
        tmp_path / "weights.json",
        "--format",
        "nbest",
        "--nbest",
        1,
    )
    expected = [json.loads(line)["hypotheses"][0] for line in run.out.splitlines()]
    for result in (
        add_semantic_scores(lattice, table, documents=documents, weights=weights),
        rescore_with_semantics(lattice, table, documents=documents, weights=weights)["semlat"],
    ):
        assert [best.text for best in get_results(result, table)] == [
            record["text"] for record in expected
        ]
        assert result.get_tot_scores(True, False).tolist() == pytest.approx(
            [record["score"] for record in expected], rel=1e-5, abs=1e-4
        )
        assert result.semantic_scores.abs().sum() > 1


def test_several_scales_match_single_scales(asr, kind):
    lattice, table = asr.build_lattice(kind, noise=2.2)
    lm, scales = semlat.load_lm(asr.lang / "2.arpa"), [0.1, 1.0, 4.0, 0.3, 20]
    together = rescore_with_ngram(lattice, table, lm, scales)
    for scale, (key, paths) in zip(scales, together.items(), strict=True):
        alone = rescore_with_ngram(lattice, table, lm, [scale])[key]
        assert asr.get_best_texts(paths, table) == asr.get_best_texts(alone, table)
        assert torch.allclose(*(x.get_tot_scores(True, False) for x in (paths, alone)), atol=1e-3)


def test_each_scale_gives_its_own_result_with_semantics_and_context(demo_batch):
    lattice, table = demo_batch
    halves = [k2.index_fsa(lattice, torch.arange(x, x + 3, dtype=torch.int32)) for x in (0, 3)]

    def rescore_second_half(scales):
        options = {"documents": "ddd", "context": Context()}
        return [rescore_with_semantics(x, table, scales, **options) for x in halves][1]

    scales = [0.1, 0.5, 2.0, 9.0]
    together = rescore_second_half(scales)
    assert len({tuple(get_best_texts(paths, table)) for paths in together.values()}) > 1
    for scale in scales:
        ((key, alone),) = rescore_second_half([scale]).items()
        assert get_best_texts(together[key], table) == get_best_texts(alone, table)
        assert torch.equal(together[key].scores, alone.scores)


def test_ten_scales_run_pipeline_once(monkeypatch):
    calls = []
    score = Rescorer.score
    monkeypatch.setattr(Rescorer, "score", lambda *x: calls.append(x) or score(*x))
    rescore_with_semantics(build_batch(SHIP), TABLE, [x / 5 - 0.1 for x in range(1, 11)])
    assert len(calls) == 1


def test_rescore_with_ngram_needs_lm_scores_of_word_graph(asr):
    lattice, table = asr.build_lattice("HLG", ["TURN ON"])
    del lattice.lm_scores
    for unsplit in (lattice, add_semantic_scores(lattice, table)):
        with pytest.raises(InputError, match=r"decoding_graph\.lm_scores = "):
            rescore_with_ngram(unsplit, table, asr.lang / "2.arpa")


def test_rescore_with_ngram_judges_coverage_by_best_paths_of_tokens(asr, caplog, write_file):
    lattice, table = asr.build_lattice("H", noise=2.0)
    rescore_with_ngram(lattice, table, asr.lang / "2.arpa")
    assert "knows only" not in caplog.text
    unigrams = "-1 <s>\n-1 </s>\n-1 OTHER\n"
    arpa = write_file("other.arpa", f"\\data\\\nngram 1=3\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    rescore_with_ngram(lattice, table, arpa)
    assert "knows only 0%" in caplog.text


def test_cache_does_not_reward_recurring_fragment():
    table = k2.SymbolTable.from_str("<blk> 0\n\u2581FIGUR 1\nE 2\n")
    lattice = build_batch(*["0 1 1 1 0\n1 2 2 2 0\n1 2 0 0 -0.5\n2 3 -1 -1 0\n3\n"] * 4)
    scored = add_semantic_scores(lattice, table, documents="dddd")
    assert [result.text for result in get_results(scored, table)] == ["FIGURE"] * 4


def test_rescore_with_activity_prunes_lattice_that_is_too_large(asr, monkeypatch, caplog):
    monkeypatch.setattr("semlat.semantics.activity.MAX_WORDS_COMPARED", 12)
    lattice, table = asr.build_lattice("transducer", ["TURN ON THE LIGHT", "A"], beam=9, noise=0.7)
    paths = rescore_with_activity(lattice, table)["semlat"]
    assert asr.get_best_texts(paths, table) == ["TURN ON THE LIGHT", "A"]
    assert "too dense" in caplog.text


def test_several_scales_keep_empty_slots_and_gradients():
    lattices = build_batch(SHIP, NO_PATH)
    lattices.scores = scores = lattices.scores.clone().requires_grad_()
    paths = rescore_with_semantics(lattices, TABLE, [0.5, 2.0])["lm_scale_0.5"]
    assert get_best_texts(paths) == ["THE SHIP SAIL", ""]
    paths.scores.sum().backward()
    assert scores.grad.tolist() == [2, 2, 0, 2, 2, 0, 0]
    ragged = k2.Fsa.from_str("0 1 7 0\n2 3 -1 0\n3\n")
    ragged.aux_labels = k2.RaggedTensor([[1], []])
    for paths in rescore_with_semantics(ragged, TABLE, [0.5, 2.0]).values():
        assert graphs.get_texts(paths) == [[]]


def test_gradients_match_finite_differences():
    def objective(scores, weight):
        lattices = build_batch(AMBIGUOUS, SHIP, AMBIGUOUS, NO_PATH)
        lattices.scores = scores
        scored = add_semantic_scores(lattices, TABLE, documents="dddd", weights={"cache": weight})
        return scored.semantic_scores @ torch.linspace(1, 2, len(scores))

    scores = build_batch(AMBIGUOUS, SHIP, AMBIGUOUS, NO_PATH).scores.clone().requires_grad_()
    weight = torch.tensor(0.8, requires_grad=True)
    objective(scores, weight).backward()
    steps = 0.002 * torch.eye(len(scores))
    with torch.no_grad():
        slopes = torch.stack(
            [(objective(scores + x, weight) - objective(scores - x, weight)) / 0.004 for x in steps]
        )
        slope = objective(scores, weight + 1) - objective(scores, weight)
    assert torch.allclose(weight.grad, slope, rtol=1e-3)
    assert scores.grad.abs().max() > 0.1
    assert torch.allclose(scores.grad, slopes, atol=0.01)


def test_training_lowers_expected_errors(demo_batch, demo_references, tmp_path):
    lattice, table = demo_batch
    module, references = TrainableRescorer(table), list(demo_references.values())
    optimiser, losses = torch.optim.Adam(module.parameters(), 0.1), []
    for _ in range(8):
        optimiser.zero_grad()
        loss = module.expected_word_errors(lattice, references, n=8, documents="d" * 12)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.95 * losses[0]
    (paths,) = rescore_with_semantics(lattice, table, weights=module.as_weights()).values()
    assert get_best_texts(paths, table) == get_best_texts(module(lattice), table)


def test_expected_word_errors_matches_hand_calculation():
    zero = dict.fromkeys(("cache", "topic", "association"), 0.0)
    loss = TrainableRescorer(TABLE, weights=zero).expected_word_errors(
        build_batch(AMBIGUOUS, NO_PATH), ["reef", "a b"]
    )
    assert loss.item() == pytest.approx(torch.tensor([0, -0.2]).softmax(0)[0] + 2)


@pytest.mark.parametrize("search", ["nbest", "mdsa", "mdlasa", "two-way"])
def test_rescore_with_activity_prefers_related_word(search):
    paths = rescore_with_activity(build_batch(SHIP), TABLE, [1.0], search=search)
    assert get_best_texts(paths["lm_scale_1.0"]) == ["THE SHIP SAIL"]


def test_add_semantic_scores_rejects_invalid_options():
    with pytest.raises(InputError, match="documents has 2 items for 1 lattices"):
        add_semantic_scores(build_batch(SHIP), TABLE, documents="ab")
    with pytest.raises(InputError, match="unknown column 'cash'"):
        add_semantic_scores(build_batch(SHIP), TABLE, weights={"cash": 1})


@pytest.mark.parametrize("broken", ["k2", "_k2"])
def test_import_without_k2_gives_advice(broken):
    code = f"import sys; sys.modules[{broken!r}] = None; import semlat.k2"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "SemlatError: semlat.k2 needs torch, and a k2 that was built for it" in errors
