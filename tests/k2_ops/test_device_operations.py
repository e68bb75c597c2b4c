"""The operations that stay in k2, and the attributes that they share."""

import functools

import k2
import pytest
import torch

import semlat
from k2_ops.test_grammars import COMMANDS, IN_GRAMMAR, rank_texts
from semlat.biasing.bonuses import compute_form_bonuses
from semlat.k2 import (
    add_hotword_scores,
    add_semantic_scores,
    build_lattice,
    constrain,
    get_results,
    n_best,
    save_lattices,
)

HOTWORDS = ["Reef", "sail past", "the sailor turns", "Sails"]


@pytest.fixture
def copied_sizes(monkeypatch):
    """The length of each tensor that is converted to NumPy or Python, or moved to the CPU."""
    sizes = []

    def record_size(convert, tensor, *arguments, **options):
        sizes.append(len(tensor) if tensor.dim() else 1)
        return convert(tensor, *arguments, **options)

    for name in ("numpy", "tolist", "cpu", "__array__"):
        recorder = functools.partialmethod(
            lambda tensor, convert, *x, **y: record_size(convert, tensor, *x, **y),
            getattr(torch.Tensor, name),
        )
        monkeypatch.setattr(torch.Tensor, name, recorder)
    return sizes


@pytest.mark.parametrize(
    "options", [{}, {"target": "S[what=light]"}, {"soft": True}, {"weights": {"lm": 0.5}}]
)
@pytest.mark.parametrize("kind", ["HLG", "H"])
def test_constrain_copies_only_best_paths_from_torch(asr, kind, grammar, copied_sizes, options):
    texts = ["TURN ON THE LIGHT", "A SAILOR TURNS THE SAILS"]
    lattice, table = asr.build_lattice(kind, texts, beam=12 if kind == "H" else 40, noise=0.5)
    copied_sizes.clear()
    assert constrain(lattice, table, grammar(COMMANDS), **options).in_grammar == [True, False]
    assert 0 < max(copied_sizes) < lattice.num_arcs / 20


def test_add_hotword_scores_copies_no_arcs_from_torch(asr, kind, copied_sizes):
    lattice, table = asr.build_lattice(kind)
    copied_sizes.clear()
    assert add_hotword_scores(lattice, table, HOTWORDS).hotword_scores.max() > 0
    assert 0 < max(copied_sizes) <= len(table) < lattice.num_arcs / 5


def score_best_matches(words, bonuses):
    """By brute force: the highest sum of bonuses of matches that do not overlap."""
    scores = [
        bonuses.get(" ".join(words[:end]), 0) + score_best_matches(words[end:], bonuses)
        for end in range(1, len(words) + 1)
    ]
    return max(scores, default=0)


def test_add_hotword_scores_equals_brute_force(asr, kind):
    texts = ["SAIL PAST THE REEF", "THE SAILOR SAILS"]
    beam = {"HLG": 9.5, "H": 2.6, "transducer": 3.0}[kind]
    lattice, table = asr.build_lattice(kind, texts, noise=1.7, beam=beam)
    hotwords = semlat.Hotwords(HOTWORDS)
    bonuses = compute_form_bonuses(hotwords)
    scored = add_hotword_scores(lattice, table, hotwords)
    twice = add_hotword_scores(scored, table, hotwords)
    rankings = (rank_texts(x, table, 300) for x in (lattice, scored, twice))
    for before, *after in zip(*rankings, strict=True):
        assert 1 < len(before) < 300
        expected = {
            text: total + score_best_matches(text.lower().split(), bonuses)
            for text, total in before.items()
        }
        assert expected != before
        assert after == [pytest.approx(expected, abs=1e-3)] * 2


@pytest.mark.parametrize(
    ("pieces", "is_match"),
    [
        ("▁Quor vex", True),
        ("▁call ▁Q UOR v ex , ▁now", True),
        ("▁( quor vex) .", True),
        ("▁ quor <sos/eos> vex ▁ now", True),
        ("▁Quor <0x76> ex", True),
        ("▁Quor", False),
        ("▁Quor ▁vex", False),
        ("▁Quor vex es", False),
        ("▁ex quor vex", False),
        ("▁Quor , vex", False),
    ],
)
def test_add_hotword_scores_matches_whole_words_in_any_tokenization(pieces, is_match):
    names = ["<blk>", "▁the", *dict.fromkeys(pieces.split())]
    table = k2.SymbolTable.from_str("".join(f"{x} {id}\n" for id, x in enumerate(names)))
    lattice = build_lattice([[[*map(names.index, pieces.split())]], []])[0]
    bonus = compute_form_bonuses(semlat.Hotwords(["Quorvex"]))["quorvex"]
    scored = k2.create_fsa_vec([add_hotword_scores(lattice, table, ["Quorvex"])])
    assert scored.get_tot_scores(True, False).item() == pytest.approx(bonus * is_match)


def test_add_hotword_scores_keeps_empty_members_and_accepts_empty_list(asr):
    for beams in ([[], []], [[], [asr.pieces.encode("THE REEF")]]):
        for hotwords in ([], HOTWORDS):
            scored = add_hotword_scores(build_lattice(beams), asr.pieces, hotwords)
            texts = [result.text for result in get_results(scored, asr.pieces)]
            assert texts == ["", "THE REEF" * len(beams[1])]


@pytest.mark.parametrize("threshold", [0.2, 0.5, 0.9])
def test_constrain_decides_as_core_does_on_whole_lattice(asr, kind, grammar, threshold):
    texts = ["TURN ON THE LIGHT", "TURN OFF THE FAN", "TURN ON THE SAILS", "THE SAIL WAS BRIEF"]
    lattice, table = asr.build_lattice(kind, texts * 2, noise=2.1, seed=3)
    recogniser = semlat.Recogniser(grammar(COMMANDS), threshold=threshold)
    results = get_results(lattice, table, semlat.Rescorer(semantic=False, grammar=recogniser))
    assert constrain(lattice, table, recogniser).in_grammar == [x.in_grammar for x in results]


@pytest.mark.parametrize("gap", [0.1, 3.0, 9.0])
@pytest.mark.parametrize("spoken", ["TURN ON THE FAN", "NOT TURN OFF THE FAN"])
def test_constrain_rejects_contradiction_at_any_gap(asr, grammar, spoken, gap):
    beam = [(asr.pieces.encode(spoken), 0.0), (asr.pieces.encode("TURN OFF THE FAN"), -gap)]
    commands = grammar("S -> 'turn off the fan'")
    lattice = constrain(build_lattice([beam, beam[1:]]), asr.pieces, commands)
    assert lattice.in_grammar == [False, True]


def test_constrain_returns_rejected_member_with_its_own_arcs(asr, kind, grammar):
    lattice, table = asr.build_lattice(kind, ["OPEN OPEN GO", "TURN ON THE LIGHT"], noise=2.0)
    for search in ("auto", "chart"):
        rejected = constrain(lattice, table, grammar(COMMANDS), search=search)[0]
        assert rejected.in_grammar == [False]
        assert torch.equal(rejected.arcs.values(), lattice[0].arcs.values())


def test_in_grammar_follows_indexing(asr, grammar):
    lattice, table = asr.build_lattice("HLG")
    constrained = constrain(lattice, table, grammar(COMMANDS))
    assert [constrained[index].in_grammar[0] for index in range(6)] == IN_GRAMMAR
    reordered = k2.index_fsa(constrained, torch.arange(5, -1, -1, dtype=torch.int32))
    assert k2.shortest_path(reordered, True).in_grammar == IN_GRAMMAR[::-1]
    assert k2.create_fsa_vec([constrained[5], reordered[5]]).in_grammar == [False, True]
    assert not hasattr(lattice, "in_grammar")


def test_operations_in_a_row_join_tokens_once(asr, grammar, monkeypatch):
    lattice, table = asr.build_lattice("H", beam=3)
    expected = add_hotword_scores(constrain(lattice, table, grammar(COMMANDS)), table, HOTWORDS)
    joined = add_semantic_scores(lattice, table)
    monkeypatch.delattr("semlat.formats.k2_arrays.join_pieces")
    result = add_hotword_scores(constrain(joined, table, grammar(COMMANDS)), table, HOTWORDS)
    result = add_semantic_scores(result, table, weights={"cache": 0, "topic": 0, "association": 0})
    texts = [best.text for best in get_results(n_best(result, table, 1).fsa, table)]
    assert texts == asr.get_best_texts(expected, table)
    assert torch.allclose(*(x.get_tot_scores(True, False) for x in (result, expected)), atol=1e-3)


def test_word_keys_of_another_process_are_ignored(asr):
    lattice, table = asr.build_lattice("H", ["TURN ON THE LIGHT"], noise=0.5)
    joined = add_semantic_scores(lattice, table)
    joined.word_keys = (joined.word_keys > 0).int() * (2**31 - 1)
    assert get_results(joined, table)[0].text == "TURN ON THE LIGHT"


def test_icefall_takes_only_acoustic_scores_as_acoustic(asr, kind, grammar, tmp_path):
    lattice, table = asr.build_lattice(kind, ["THE SHIP WILL SAIL PAST THE REEF"], noise=1.0)
    lattice.acoustic = lattice.scores - getattr(lattice, "lm_scores", 0)
    scored = constrain(lattice, table, grammar(COMMANDS))
    scored = add_semantic_scores(add_hotword_scores(scored, table, HOTWORDS), table)
    assert torch.allclose(scored.scores - scored.lm_scores, scored.acoustic, atol=1e-4)
    save_lattices(tmp_path / "scored.pt", scored, table, ["u"])
    columns = semlat.Result.from_best_path(
        next(semlat.read_lattices(tmp_path / "scored.pt"))
    ).scores
    path = k2.shortest_path(scored, True)
    for name in ("grammar", "hotword", "semantic"):
        expected = getattr(path, f"{name}_scores").sum().item()
        assert columns[name] == pytest.approx(expected, abs=1e-4)
        assert columns[name]
    acoustic = columns["acoustic" if kind == "HLG" else "score"]
    assert acoustic == pytest.approx(path.acoustic.sum().item(), abs=1e-3)


def test_scores_that_icefall_replaced_are_not_subtracted_again(asr):
    lattice, table = asr.build_lattice("HLG", ["THE SHIP WILL SAIL PAST THE REEF"])
    replaced = add_semantic_scores(lattice, table)
    replaced.scores = replaced.scores - replaced.lm_scores + lattice.lm_scores
    replaced.lm_scores = lattice.lm_scores
    actual, expected = (add_semantic_scores(x, table).scores for x in (replaced, lattice))
    assert torch.allclose(actual, expected, atol=1e-4)


def test_lm_scores_without_other_parts_are_read_as_language_model(asr):
    lattice, table = asr.build_lattice("HLG", ["TURN ON"])
    expected = get_results(lattice, table)[0].scores
    lattice.semantic_scores = torch.ones_like(lattice.scores)
    lattice.scores = lattice.scores + 1
    actual = get_results(lattice, table)[0].scores
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_constrain_handles_lattices_whose_arcs_are_not_frames(demo_batch):
    lattice, table = demo_batch
    texts = [result.text for result in get_results(lattice, table)]
    recogniser = semlat.Recogniser(semlat.Grammar.from_phrases(texts[:4:2]), threshold=0)
    lattice = k2.index_fsa(lattice, torch.arange(4, dtype=torch.int32))
    constrained = constrain(lattice, table, recogniser)
    assert constrained.in_grammar == [True, False, True, False]
    assert [result.text for result in get_results(constrained, table)] == texts[:4]
    assert len(n_best(constrained[0], table, 5).fsa.in_grammar) == 1


@pytest.mark.parametrize("keep_rejected", [False, True])
def test_constrain_handles_batch_without_paths(asr, grammar, keep_rejected):
    dead_end = k2.Fsa.from_str("0 1 1 1 0\n2 3 -1 -1 0\n3", acceptor=False)
    for lattice in (dead_end, k2.connect(dead_end), build_lattice([[], []])):
        result = constrain(lattice, asr.pieces, grammar(COMMANDS), keep_rejected=keep_rejected)
        assert len(result.shape) == len(lattice.shape)
        assert not any(result.in_grammar)
        assert {best.text for best in get_results(result, asr.pieces)} == {""}


def test_operations_handle_word_on_final_arc_and_any_attribute_type(asr, grammar):
    lattice = k2.Fsa.from_str("0 1 7 -1\n1 2 8 0\n2 3 -1 -2\n3")
    phrases = ["TURN ON", "THE", "REEF"]
    lattice.aux_labels = k2.RaggedTensor([[asr.words[x] for x in y.split()] for y in phrases])
    lattice.is_marked = torch.tensor([True, False, True])
    lattice.scores = scores = lattice.scores.clone().requires_grad_()
    result = add_hotword_scores(
        constrain(lattice, asr.words, grammar(COMMANDS)), asr.words, ["Reef"]
    )
    assert result.in_grammar == [True]
    assert result.hotword_scores.max() > 0
    assert result.is_marked.dtype == torch.bool
    assert get_results(result, asr.words)[0].text == "TURN ON THE REEF"
    k2.create_fsa_vec([result]).get_tot_scores(True, False).backward()
    assert scores.grad.tolist() == [1, 1, 1]


def test_corrected_token_lattice_is_input_to_other_operations(asr, grammar):
    lattice, table = asr.build_lattice("H", ["TURN ON LIGHT", "THE REEF"], beam=2, noise=0.1)
    constrained = constrain(lattice, table, grammar("S -> 'turn on the light'"))
    results = get_results(add_hotword_scores(constrained, table, HOTWORDS), table)
    assert [(x.text, x.in_grammar) for x in results] == [
        ("TURN ON THE LIGHT", True),
        ("THE REEF", False),
    ]


def test_constrain_joins_tokens_of_numerals_in_core(grammar):
    table = k2.SymbolTable.from_str("<blk> 0\n▁give 1\n▁2 2\n1 3\n▁two 4\n▁go 5\n")
    lattice = build_lattice([[[1, 2, 3]], [[1, 4]], [[5, 4]]])
    doses = grammar("public <s> = give <builtin:number>;", "doses.gram")
    constrained = constrain(lattice, table, doses)
    assert constrained.in_grammar == [True, True, False]
    assert [x.text for x in get_results(constrained, table)] == ["give 21", "give two", "go two"]


@pytest.mark.parametrize("operation", [constrain, add_hotword_scores])
def test_operations_reject_invalid_lattice(asr, grammar, operation):
    knowledge = grammar(COMMANDS) if operation is constrain else HOTWORDS
    lattice, _ = asr.build_lattice("HLG", ["TURN ON"], beam=5)
    not_a_number = lattice.clone()
    not_a_number.scores = lattice.scores * torch.nan
    cases = [
        (lattice, asr.pieces, "lists tokens, but"),
        (lattice, k2.SymbolTable.from_str("<eps> 0\nA 1"), r"word id \d+ is not in"),
        (not_a_number, asr.words, "is NaN"),
        (asr.hlg, asr.words, "has a cycle"),
        (k2.linear_fsa([[1, 2]]), asr.words, "no output labels"),
    ]
    for invalid, table, message in cases:
        with pytest.raises(semlat.InputError, match=message):
            operation(invalid, table, knowledge)
