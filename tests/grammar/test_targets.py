import itertools
import json
import pickle
from pathlib import Path

import pytest

import semlat
from phonemes import build_toy_channel, build_toy_lexicon
from reference_grammars import build_grammar_from_rules, build_random_rules
from semlat import InputError, Parser
from semlat.grammar.model import strip_layer
from semlat.recognition.phonemes import PhonemeRecogniser

COFFEE = Path(__file__).parents[2] / "egs/coffee/coffee.fcfg"
ANSWERS = """
S -> Reply | Reply Reply | Sure 'thing'
%subsumes Reply Yes No Place
%subsumes Yes Sure
%kinds Settled Yes No
%opposite Yes No
Yes -> 'yes'
Sure -> 'sure'
No -> 'no'
Place -> 'paris'
"""
LEVELS = """
%layer sentence
S -> 'go' 'np' | NP
NP -> 'home'
%layer phrase
NP -> 'the' 'shop' | 'the' 'shop' 'that' sentence:S
"""


def filter_accepted(grammar, target, *sentences):
    """Also check that an overlay gives the same parses."""
    parser = Parser(grammar.with_target(target))
    overlay_parser = Parser(grammar.overlay_target(target))
    for sentence in sentences:
        expected, actual = parser.parse(sentence), overlay_parser.parse(sentence)
        assert (actual.count, actual.inside) == pytest.approx((expected.count, expected.inside))
        assert not expected or actual.best.meaning == expected.best.meaning
    return [sentence for sentence in sentences if parser.parse(sentence)]


def format_nbest(*hypotheses, id="u"):
    entries = [{"text": text, "score": score} for text, score in hypotheses]
    return json.dumps({"id": id, "hypotheses": entries}) + "\n"


def list_phrases(parse, *names):
    nodes = (
        node for node in parse.root.list_postorder() if strip_layer(node.rule.lhs.name) in names
    )
    return [" ".join(parse.words[node.begin : node.end]) for node in nodes]


@pytest.mark.parametrize(
    ("target", "is_satisfied"),
    [
        ("A", lambda parse: list_phrases(parse, "A")),
        ("B | C", lambda parse: list_phrases(parse, "B", "C")),
        ("S[b='a b']", lambda parse: "a b" in list_phrases(parse, "B")),
        ("S[b=?x]", lambda parse: any(slot.name == "b" for slot in parse.slots)),
    ],
)
@pytest.mark.parametrize("restrict", [semlat.Grammar.with_target, semlat.Grammar.overlay_target])
def test_target_retains_exactly_satisfying_derivations(target, is_satisfied, restrict):
    max_parses = 30
    sentences = [words for length in (2, 3) for words in itertools.product("abc", repeat=length)]
    retained_count = removed_count = 0
    for seed in range(25):
        grammar = build_grammar_from_rules(
            [rule._replace(tag=rule.lhs.name.lower()) for rule in build_random_rules(seed)]
        )
        unrestricted = Parser(grammar)
        try:
            restricted = Parser(restrict(grammar, target))
        except InputError:
            restricted = None
        for words in sentences:
            parses = unrestricted.parse(words).n_best(max_parses)
            expected = [parse.score for parse in parses if is_satisfied(parse)]
            actual = restricted.parse(words).n_best(len(expected) + 1) if restricted else []
            assert all(map(is_satisfied, actual))
            if len(parses) == max_parses:
                actual = actual[: len(expected)]
            assert [parse.score for parse in actual] == pytest.approx(expected), (seed, words)
            retained_count += bool(expected)
            removed_count += len(expected) < len(parses)
    # Most inputs have no parse. Require enough that have one, on each side of the target.
    assert retained_count >= 25
    assert removed_count >= 50


@pytest.mark.parametrize(
    ("target", "expected_slots"),
    [
        ("Order[size=large]", {"size": "large"}),
        ("Order[size='Small', roast=‘dark roast’]", {"size": "small", "roast": "dark roast"}),  # noqa: RUF001
        ("Drink[value=latte]", {"coffeeDrink": "latte"}),
    ],
)
def test_target_requires_feature_values(target, expected_slots):
    unrestricted = semlat.load_grammar(COFFEE)
    parser = Parser(unrestricted)
    restricted = Parser(unrestricted.with_target(target))
    accepted_count = 0
    for words in itertools.islice(semlat.Language(unrestricted).sample_sentences(), 1000):
        before = parser.find_best_parse(words)
        after = restricted.find_best_parse(words)
        assert bool(after) == (expected_slots.items() <= before.meaning.items())
        if after:
            assert after.as_dict() == before.as_dict() | {"score": pytest.approx(before.score)}
            accepted_count += 1
    assert accepted_count


def test_target_matches_lists_numbers_text_joins_and_variables(grammar):
    subject = grammar(
        "S[who=?w, at=[hour=?n], note=?t, all=(?w + ?n)] -> 'call' Name[value=?w] | 'at' N[value=?n] | 'note' T[value=?t]\n"
        "%number N 0 200\n%text T",
        lists={"Name": {"Ann Lee": 17, "Bob": "b"}},
    )
    sentences = [
        "call ann lee",
        "call bob",
        "at a hundred and five",
        "at five",
        "note buy milk",
        "note buy",
    ]
    assert (
        filter_accepted(subject, "S[who=17]", *sentences)
        == filter_accepted(subject, "S[all=17]", *sentences)
        == sentences[:1]
    )
    assert filter_accepted(subject, "S[who=?x]", *sentences) == sentences[:2]
    assert filter_accepted(subject, "S[at=[hour=105]]", *sentences) == sentences[2:3]
    assert filter_accepted(subject, "S[note='buy milk']", *sentences) == sentences[4:5]
    assert Parser(subject.with_target("S[who=17]").with_list("Name", {"Cy": 17})).parse("call cy")


def test_target_matches_tags(grammar):
    text = "public <s> = turn (on {state=on} | off {state=off}) <room> {room} [no {out.state='off'}]; <room> = hall | back room;"
    subject = grammar(text, "g.gram")
    sentences = ["turn on hall", "turn off back room", "turn on hall no"]
    assert filter_accepted(subject, "s[state=on]", *sentences) == sentences[:1]
    assert filter_accepted(subject, "s[room='back room']", *sentences) == sentences[1:2]


def test_target_includes_hyponyms_and_excludes_opposites(grammar, tmp_path):
    sentences = ["yes", "sure thing", "yes paris", "yes no", "no", "paris"]
    grammar(ANSWERS).save(tmp_path / "saved.fcfg")
    for subject in (grammar(ANSWERS), semlat.load_grammar(tmp_path / "saved.fcfg")):
        assert filter_accepted(subject, "Yes", *sentences) == sentences[:3]
        assert filter_accepted(subject, "Settled", *sentences) == sentences[:5]
        assert filter_accepted(subject, "Sure", "sure no", "sure yes") == ["sure yes"]
        assert subject.definition.tree.co_hyponyms("Yes") == {"No", "Place"}


def test_save_preserves_scores_of_restricted_grammar(grammar, tmp_path):
    restricted = grammar(ANSWERS).with_target("Place")
    restricted.save(tmp_path / "saved.fcfg")
    pair = restricted, semlat.load_grammar(tmp_path / "saved.fcfg")
    first, second = (Parser(subject).parse("yes paris").best.as_dict() for subject in pair)
    assert first == second


def test_target_selects_level_after_jump(grammar, tmp_path):
    sentences = ["home", "go the shop", "go the shop that home"]
    grammar(LEVELS).save(tmp_path / "saved.fcfg")
    for subject in (grammar(LEVELS), semlat.load_grammar(tmp_path / "saved.fcfg")):
        assert filter_accepted(subject, "NP", *sentences) == sentences
        assert filter_accepted(subject, "phrase:NP", *sentences) == sentences[1:]
        assert filter_accepted(subject, "sentence:NP", *sentences) == sentences[::2]


def test_wordnet_directive_builds_meaning_tree(grammar, write_file, monkeypatch):
    synsets = {
        "pet": "002 ~ {dog} n 0000 ~ {cat} n 0000",
        "dog": "001 ! {cat} n 0101",
        "cat": "000",
    }
    offsets = {name: f"{100 * position:08}" for position, name in enumerate(synsets)}
    lines = (
        f"{offsets[noun]} 05 n 01 {noun} 0 {pointers.format(**offsets)} | gloss"
        for noun, pointers in synsets.items()
    )
    write_file("data.noun", "".join(line.ljust(99) + "\n" for line in lines))
    index = write_file(
        "index.noun",
        "".join(f"{noun} n 1 0 1 0 {position}\n" for noun, position in offsets.items()),
    )
    monkeypatch.setenv("WNSEARCHDIR", str(index.parent))
    subject = grammar("S -> Pet | Pet Pet\n%wordnet Pet pet")
    assert filter_accepted(subject, "dog_n1", "dog", "cat", "pet dog", "dog cat") == [
        "dog",
        "pet dog",
    ]
    with pytest.raises(InputError, match=r"line 2.*1 senses of the noun 'pet'"):
        grammar("S -> Pet\n%wordnet Pet pet.2")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("Ordr", "no category Ordr; the nearest is Order"),
        ("Order[sise=large]", "no feature or tag sise; the nearest is size"),
        ("Order[size=larg]", "no sentence of the grammar satisfies it; the nearest is large"),
        ("word:Order", "no level word"),
        ("Order[size=", "expected a value"),
    ],
)
def test_targets_file_error_names_line_and_cause(cli, write_file, target, message):
    targets = write_file("targets", f"a Order\n\nu {target}\n")
    run = cli(
        "rescore",
        write_file("n.jsonl", format_nbest(("x", 0))),
        "--grammar",
        COFFEE,
        "--targets",
        targets,
    )
    assert run.status == 1
    assert "targets, line 3" in run.err
    assert message in run.err


def test_meaning_tree_cycle_error_names_line(grammar):
    with pytest.raises(InputError, match=r"line 3.*subsumes itself"):
        grammar("S -> 'a'\n%kinds A B\n%subsumes B A")


@pytest.mark.parametrize("errors", [(), ("--errors", "wrong=0.1")])
@pytest.mark.parametrize("search", ["chart", "finite-state"])
def test_rescore_applies_target_per_utterance(cli, write_file, search, errors):
    hypotheses = (("brew a small house coffee", 0), ("brew a small iced coffee", -1))
    lists = write_file("n.jsonl", "".join(format_nbest(*hypotheses, id=id) for id in "abc"))
    targets = write_file("targets", "b Order[size=medium]\nc Order[size = small]\nd Order\n")
    run = cli(
        "rescore",
        lists,
        "--threshold",
        0.1,
        "--grammar",
        COFFEE,
        "--target",
        "Order[coffeeDrink='iced coffee']",
        "--targets",
        targets,
        "--search",
        search,
        "--no-semantic",
        "--format",
        "jsonl",
        *errors,
    )
    results = [json.loads(line) for line in run.out.splitlines()]
    assert [(result["text"].split()[3], result["in_grammar"]) for result in results] == [
        ("iced", True),
        ("house", False),
        ("house", True),
    ]
    assert "1 of the targets name no utterance, such as d" in run.err


def test_error_correction_respects_target_and_error_limit(grammar):
    subject = grammar(
        "S -> 'go to the' A | 'go to the' B\nA -> 'a'\nB -> 'b'\n%errors wrong=0.1 most=0.3"
    )
    sentences = ["go to the a", "go to my a", "go to the b", "run to my a"]
    assert filter_accepted(subject, "A", *sentences) == sentences[:2]


def test_phoneme_recogniser_rejects_implausible_target(grammar):
    subject = grammar("S[it=$words] -> 'attack cat' | 'attack cot' | 'sock stock stock'")
    recogniser = PhonemeRecogniser(
        subject, build_toy_channel(noise=0.1), build_toy_lexicon(), tolerance=6
    )
    phones = "a t a k k a t"
    assert recogniser(phones).text == "attack cat"
    assert recogniser.with_target("S[it='attack cot']")(phones).text == "attack cot"
    assert not recogniser.with_target("S[it='sock stock stock']")(phones).understanding.in_grammar


def test_overlay_compiles_only_changed_rules(grammar):
    text = """public <s> = call <name> {who} | dial <builtin:number> {n} | <note>;
    <note> = note <builtin:text>;"""
    subject = grammar(text, "g.gram", lists={"name": [f"ann {n}" for n in range(500)]})
    sentences = ["call ann 7", "dial six", "note this"]
    for target, sentence in zip(["s[who=?x]", "number", "note"], sentences, strict=True):
        assert filter_accepted(subject, target, *sentences) == [sentence]
        overlay = pickle.loads(pickle.dumps(subject.overlay_target(target)))
        assert len(overlay.overlay_rules) < 5
        assert overlay.network.has_free_text == (target == "note")
    with pytest.raises(InputError, match="no category name"):
        subject.with_list("name", []).overlay_target("name")


def test_overlay_keeps_agreement_of_features(grammar):
    subject = grammar("""S -> NP[n=?n] V[n=?n]
    NP[n=?n] -> Pet[n=?n] | Kin[n=?n]
    Pet[n=sg] -> 'cat'\nPet[n=pl] -> 'cats'\nKin[n=sg] -> 'mum'
    V[n=sg] -> 'sits'\nV[n=pl] -> 'sit'\n""")
    sentences = ["cat sits", "cats sit", "cat sit", "cats sits", "mum sits"]
    assert filter_accepted(subject, "Pet", *sentences) == sentences[:2]
    assert filter_accepted(subject, "Pet[n=pl]", *sentences) == sentences[1:2]
