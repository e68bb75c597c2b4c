"""Reading WordNet's database files, which stand in for the paper's LDOCE.

Topic domains are the subject codes. Lexicographer files (noun.animal, verb.motion) and the
subjects and objects of verb frames are the selectional classes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from semlat.errors import InputError
from semlat.files import open_text
from semlat.formats.wordnet import Synset, parse_synset
from semlat.semantics.entries import Analysis, Entries, Sense

FUNCTION_WORDS = frozenset(
    "a an and any are as at be by for from has have having in into is it its not of on one or "  # noqa: SIM905
    "other some someone something such that the this to which who with".split()
)
"""The paper leaves out 36 without listing them. This list is an estimate."""

_ENDINGS = {
    "noun": "s: ses:s xes:x zes:z ches:ch shes:sh men:man ies:y",
    "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
    "adj": "er: est: er:e est:e",
    "adv": "",
}
_RULES = [
    (part_of_speech, *rule.partition(":")[::2])
    for part_of_speech, rules in _ENDINGS.items()
    for rule in rules.split()
]
_UNINFLECTED_WORDS = frozenset({"his", "its", "hers", "ours", "yours", "theirs", "this", "thus"})
_PART_OF_SENSE_KEY = dict(zip("12345", ("noun", "verb", "adj", "adv", "adj"), strict=True))
_LEXICOGRAPHER_FILES = [
    f"{part_of_speech}.{name}"
    for part_of_speech, names in (
        ("adj", "all pert"),
        ("adv", "all"),
        ("noun", "tops act animal artifact attribute body cognition communication event feeling"),
        ("noun", "food group location motive object person phenomenon plant possession process"),
        ("noun", "quantity relation shape state substance time"),
        ("verb", "body change cognition communication competition consumption contact creation"),
        ("verb", "emotion motion perception possession social stative weather"),
        ("adj", "ppl"),
    )
    for name in names.split()
]
_PERSON = "noun.person"
_FRAMES_WITHOUT_PEOPLE = frozenset({1, 3, 4, 5, 6, 11, 34, 35})
_TOPIC_POINTER = ";c"
_EXAMPLE = re.compile(r'"([^"]*)"')


def read_wordnet(directory: Path) -> Entries:
    """Read the database files in `directory`, as Debian's `wordnet-base` installs them."""
    try:
        synsets = {
            (part_of_speech, synset.offset): synset
            for part_of_speech in _ENDINGS
            for synset in map(parse_synset, _read_lines(directory / f"data.{part_of_speech}"))
        }
        senses = [_build_sense(synset, synsets) for synset in synsets.values()]
        morphology = _Morphology(directory)
    except (ValueError, LookupError):
        raise InputError("these are not the database files of WordNet 3").add_location(
            directory
        ) from None
    with open_text(directory / "data.noun") as stream:
        notice = "\n".join(line[4:].strip() for line in stream if line.startswith("  "))
    endings = [("'s", ""), *dict.fromkeys((ending, stem) for _, ending, stem in _RULES)]
    return Entries(
        senses,
        morphology.analyse_word,
        morphology.irregular,
        endings,
        FUNCTION_WORDS,
        notice=notice,
    )


def _read_lines(path: Path) -> Iterator[str]:
    with open_text(path) as stream:
        yield from (line for line in stream if line.strip() and not line.startswith("  "))


def _get_terms(synset: Synset) -> list[str]:
    """Return the synset's words, without the position markers of adjectives, such as `(p)`."""
    return [word.partition("(")[0].replace("_", " ") for word in synset.words]


def _build_sense(synset: Synset, synsets: dict[tuple[str, str], Synset]) -> Sense:
    subjects = [
        _get_terms(synsets["noun", pointer.offset])[0]
        for pointer in synset.pointers
        if pointer.symbol == _TOPIC_POINTER and pointer.part_of_speech == "n"
    ]
    classes = [_LEXICOGRAPHER_FILES[synset.lexicographer_file]]
    if set(synset.frames) - _FRAMES_WITHOUT_PEOPLE:
        classes.append(_PERSON)
    definition = synset.gloss.partition('"')[0]
    return Sense(_get_terms(synset), definition, _EXAMPLE.findall(synset.gloss), subjects, classes)


class _Morphology:
    """WordNet's own rules and exceptions. The most often tagged analysis is preferred."""

    def __init__(self, directory: Path) -> None:
        self._tag_counts = Counter[tuple[str, str]]()
        self._lemmas: set[tuple[str, str]] = set()
        self.irregular: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for part_of_speech in _ENDINGS:
            self._lemmas |= {
                (line.split()[0], part_of_speech)
                for line in _read_lines(directory / f"index.{part_of_speech}")
            }
            for form, *lemmas in map(str.split, _read_lines(directory / f"{part_of_speech}.exc")):
                if "_" not in form:
                    self.irregular[form] += [
                        (lemma, part_of_speech) for lemma in lemmas if "_" not in lemma
                    ]
        for key, _, count in map(str.split, _read_lines(directory / "cntlist.rev")):
            lemma, _, sense = key.partition("%")
            self._tag_counts[lemma, _PART_OF_SENSE_KEY[sense[0]]] += int(count)

    def analyse_word(self, word: str) -> Analysis | None:
        stem = word.removesuffix("'s")
        candidates = [(stem, part_of_speech) for part_of_speech in _ENDINGS] + self.irregular.get(
            stem, []
        )
        if stem not in _UNINFLECTED_WORDS and not stem.endswith("ss"):
            candidates += [
                (stem[: -len(ending)] + replacement, part_of_speech)
                for part_of_speech, ending, replacement in _RULES
                if stem.endswith(ending) and len(stem) > len(ending) + 1
            ]
        elif not stem.endswith("ss"):
            return None
        candidates = [candidate for candidate in candidates if candidate in self._lemmas]
        if not candidates:
            return Analysis(stem, "+'s") if stem and stem != word else None
        lemma, part_of_speech = max(candidates, key=self._tag_counts.__getitem__)
        if lemma == word:
            return Analysis(lemma, part_of_speech)
        ending = next((suffix for suffix in ("'s", "ing", "s") if word.endswith(suffix)), "other")
        return Analysis(
            lemma,
            f"{part_of_speech}+{'s' if (part_of_speech, ending) == ('noun', 'other') else ending}",
        )
