"""The lines of docs/icefall.md, run among the variables that icefall's recipes define."""

import re
from pathlib import Path
from types import SimpleNamespace

import k2
import pytest
import torch
from egs.an4 import graphs

import semlat
from k2_ops.beam_searches import CONTEXT, search_ctc_beams, search_transducer_beams

PAGE = (Path(__file__).parents[2] / "docs/icefall.md").read_text()
COMMAND, PROSE, MISHEARD = "TURN ON THE LIGHT", "THE SALE WAS BRIEF", "A SAILOR TURNS THE SAILS"
TERM = "A SAILOR TURNS THE SAILE"
GRAMMAR = "public <s> = turn (on | off) {state} the (light | fan) {device};"


def find_blocks(heading):
    section = re.split(r"\n#+ ", PAGE.partition(f"# {heading}\n")[2])[0]
    return re.findall(r"```py\n(.*?)```", section, re.S)


@pytest.fixture
def recipe(asr, write_file, tmp_path, monkeypatch):
    """The variables of `decode_one_batch`. The last utterance is TERM, misheard by one nat."""
    monkeypatch.chdir(tmp_path)
    write_file("commands.gram", GRAMMAR)
    write_file("hotwords.txt", "Saile\n")
    rows = [[x for id in asr.pieces.encode(text) for x in (id, 0)] for text in (COMMAND, PROSE)]
    spoken, misheard = (asr.pieces.encode(text) for text in (TERM, MISHEARD))
    spoken, misheard = ([x for id in ids for x in (id, 0)] for ids in (spoken, misheard))
    length = max(len(spoken), len(misheard))
    spoken, misheard = (ids + [0] * (length - len(ids)) for ids in (spoken, misheard))
    rows.append(misheard)
    padded = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], batch_first=True)
    logits = 12.0 * torch.nn.functional.one_hot(padded, len(asr.pieces))
    for frame, token in enumerate(spoken):
        logits[2, frame, token] = max(logits[2, frame, token], 11.0)
    scores = logits.log_softmax(-1)
    variables = {
        "k2": k2,
        "torch": torch,
        "sp": asr.pieces,
        "bpe_model": asr.pieces,
        "word_table": asr.words,
        "model": lambda frame, ys: frame,
        "encoder_out": scores,
        "ctc_output": scores,
        "encoder_out_lens": torch.tensor([*map(len, rows)]),
        "get_texts": graphs.get_texts,
        "one_best_decoding": lambda lattice: k2.shortest_path(lattice, True),
    }
    exec(find_blocks("The lines to add")[0], variables)
    return variables


def add_modified_beam_search(recipe):
    """Define the search with the manual's line that returns its beams."""

    def modified_beam_search(*arguments, **options):
        beams, packed = search_transducer_beams(*arguments, **options)
        variables = {"B": beams, "packed_encoder_out": packed}
        exec(find_blocks("A transducer's `decode.py`")[2], variables)
        return variables["beams"]

    recipe["modified_beam_search"] = modified_beam_search


def test_transducer_greedy_search_lines(recipe, asr):
    recipe["hyp_tokens"] = asr.pieces.encode([COMMAND, PROSE, ""])
    recipe["rescorer"] = semlat.Rescorer(grammar=recipe["grammar"])
    exec(find_blocks("A transducer's `decode.py`")[0], recipe)
    assert recipe["hyps"] == [COMMAND.split(), PROSE.split(), []]
    assert [x.meaning for x in recipe["results"]] == [{"state": "on", "device": "light"}, {}, {}]


def test_transducer_beam_search_lines(recipe, asr):
    _, graph_lines, _, lattice_lines, _ = find_blocks("A transducer's `decode.py`")
    add_modified_beam_search(recipe)
    recipe["context_graph"] = None
    exec(lattice_lines, recipe)
    assert recipe["hyps"] == [text.split() for text in (COMMAND, PROSE, MISHEARD)]
    exec(graph_lines + lattice_lines, recipe)
    best = max(recipe["beams"][2], key=lambda hypothesis: hypothesis.log_prob)
    assert asr.pieces.decode(best.ys[len(CONTEXT) :]) == TERM
    assert recipe["hyps"] == [text.split() for text in (COMMAND, PROSE, TERM)]
    assert recipe["lattice"].in_grammar == [True, False, False]


def test_transducer_grammar_lines_reject_other_speech(recipe, asr):
    add_modified_beam_search(recipe)
    exec(find_blocks("A transducer's `decode.py`")[-1], recipe)
    assert recipe["lattice"].in_grammar == [True, False, False]
    assert asr.get_best_texts(recipe["lattice"], asr.pieces) == [COMMAND, PROSE, MISHEARD]


@pytest.mark.parametrize("method", ["ctc-decoding", "1best"])
def test_ctc_lattice_lines(recipe, asr, method):
    topology = k2.ctc_topo(len(asr.pieces) - 1) if method == "ctc-decoding" else None
    recipe |= {"H": topology, "bpe_model": topology and asr.pieces}
    scores = recipe["ctc_output"], recipe["encoder_out_lens"]
    recipe["lattice"] = graphs.get_lattice(*scores, topology or asr.hlg)
    exec(find_blocks("`ctc_decode.py`")[0], recipe)
    texts = asr.get_best_texts(recipe["lattice"], recipe["table"])
    assert texts == [COMMAND, PROSE, TERM if topology else MISHEARD]
    assert recipe["lattice"].in_grammar == [True, False, False]


def test_ctc_beam_search_lines(recipe, asr):
    def search_with_fusion(*arguments, context_graph):
        beams = search_ctc_beams(*arguments, context_graph)
        return [max(beam, key=lambda hypothesis: hypothesis.tot_score).ys for beam in beams]

    recipe["ctc_prefix_beam_search_shallow_fussion"] = search_with_fusion
    recipe["ctc_prefix_beam_search"] = lambda *arguments, return_nbest: search_ctc_beams(*arguments)
    _, graph_lines, lattice_lines = find_blocks("`ctc_decode.py`")
    exec(graph_lines, recipe)
    assert asr.pieces.decode(recipe["token_ids"]) == [COMMAND, PROSE, TERM]
    exec(lattice_lines, recipe)
    assert asr.pieces.decode(recipe["token_ids"]) == [COMMAND, PROSE, MISHEARD]
    assert recipe["lattice"].in_grammar == [True, False, False]


def test_document_lines_do_not_depend_on_batch_size(recipe, asr):
    lattices, table = asr.build_lattice("HLG", noise=2.2)
    order = [3, 1, 5, 0, 4, 2]

    def decode_dataset(batch_size, context):
        totals = torch.zeros(len(order))
        for begin in range(0, len(order), batch_size):
            members = order[begin : begin + batch_size]
            cuts = [SimpleNamespace(id=f"cut-{x}", recording_id="talk") for x in members]
            variables = recipe | {"table": table, "context": context}
            variables["batch"] = {"supervisions": {"cut": cuts}}
            variables["lattice"] = k2.index_fsa(lattices, torch.tensor(members, dtype=torch.int32))
            exec(find_blocks("Documents")[0], variables)
            totals[members] = variables["lattice"].get_tot_scores(False, False)
        return totals

    expected = decode_dataset(len(order), semlat.k2.Context())
    for batch_size in (1, 4):
        context = semlat.k2.Context()
        assert not torch.allclose(decode_dataset(batch_size, context), expected, atol=1e-3)
        assert torch.allclose(decode_dataset(batch_size, context), expected, atol=1e-4)


def test_other_examples_run(recipe, asr, tmp_path):
    references = [COMMAND, PROSE]
    cuts = [SimpleNamespace(id=f"cut-{index}") for index in range(2)]
    recipe |= {
        "batch": {"supervisions": {"cut": cuts, "text": references}},
        "lattice": asr.build_lattice("HLG", references)[0],
        "recordings": ["talk", "talk"],
        "params": SimpleNamespace(lang_dir=asr.lang, res_dir=tmp_path),
    }
    (asr.lang / "G_4_gram.arpa").write_bytes((asr.lang / "2.arpa").read_bytes())
    for block in re.findall(r"```py\n(.*?)```", PAGE.partition("\n## Operations\n")[2], re.S):
        exec(block, recipe)
    assert recipe["meanings"] == [{"state": "on", "device": "light"}, None]
    assert (tmp_path / "batch-0.pt").exists()
