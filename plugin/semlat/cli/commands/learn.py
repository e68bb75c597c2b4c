import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from semlat.cli.options import Encoding, create_file_option
from semlat.errors import SemlatError
from semlat.formats.names import HMM_SUFFIX

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GrammarLearningOptions:
    lists: Annotated[
        list[str] | None,
        Option("--list", metavar="TAG=FILE", help="More values for a tag. May be repeated."),
    ] = None
    tree: Annotated[Path | None, create_file_option("Keep the meaning tree of this grammar.")] = (
        None
    )
    strict: Annotated[bool, Option("--strict", help="Allow no deviation from the paths.")] = False
    open_slots: Annotated[bool, Option("--open", help="Let a value have unknown words.")] = False
    spoken: Annotated[bool, Option("--spoken", help="Spell out numbers and signs.")] = False


@dataclass(frozen=True)
class HmmLearningOptions:
    text: Annotated[
        Path | None, create_file_option("Lines of `utterance words`; by default, `text`.")
    ] = None
    lexicon: Annotated[
        Path | None, create_file_option("Model phones, by lines of `word phone ...`.")
    ] = None
    models_a_word: Annotated[
        int | None, Option(min=1, max=8, metavar="N", help="Maximum HMMs per word.")
    ] = None
    feature: Annotated[
        list[str] | None,
        Option(metavar="NAME=X", help="A setting, such as sample_rate=16000. May be repeated."),
    ] = None
    model: Annotated[Path | None, create_file_option("Adapt this model to the recordings.")] = None


def learn_grammar_or_model(
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...", help="`[words](tag)` text, CSV, TSV, JSON, Rasa YAML, or audio."
        ),
    ],
    grammar_options: GrammarLearningOptions,
    hmm_options: HmmLearningOptions,
    output: Annotated[
        str, create_file_option("A grammar as .fcfg, or a model as .npz.", "-o", "--output")
    ] = "-",
    vocabulary: Annotated[
        Path | None, create_file_option("More words, the first of each line.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Learn a grammar from sentences with tagged spans, or a recogniser from recordings.

    \b
    semlat learn flights.txt weather.jsonl --list city=cities.txt -o travel.fcfg
    semlat learn recordings/ --text text -o digits.npz
    """
    from semlat.files import read_text

    lines = read_text(vocabulary, encoding).split("\n") if vocabulary else []
    words = [word for line in lines for word in line.split()[:1]]
    if output.endswith(HMM_SUFFIX):
        if grammar_options != GrammarLearningOptions():
            raise SemlatError("--list, --tree, --strict, --open and --spoken are for grammars")
        _learn_model(files, hmm_options, words, output, encoding)
    elif hmm_options != HmmLearningOptions() or any(Path(path).is_dir() for path in files):
        raise SemlatError(f"to learn from recordings, name the model as -o NAME{HMM_SUFFIX}")
    else:
        _learn_grammar(files, grammar_options, words, output, encoding)


def _learn_grammar(
    files: list[str], options: GrammarLearningOptions, words: list[str], output: str, encoding: str
) -> None:
    from semlat.cli.factories.grammars import read_lists
    from semlat.errors import InputError
    from semlat.files import read_text
    from semlat.grammar.readers.nltk import read_meaning_tree
    from semlat.learning.grammar import learner
    from semlat.learning.grammar.examples import (
        Splitter,
        read_examples,
        split_spoken_words,
        split_written_words,
    )

    split: Splitter = split_spoken_words if options.spoken else split_written_words
    examples = [example for path in files for example in read_examples(path, encoding, split)]
    tree = options.tree
    try:
        meaning_tree = (
            read_meaning_tree(read_text(tree, encoding), tree, encoding) if tree else None
        )
    except InputError as error:
        raise error.add_location(tree) from None
    learned = learner.learn(
        examples,
        lists=read_lists(options.lists, encoding),
        vocabulary=[word for entry in words for word in split(entry)],
        tree=meaning_tree,
        strict=options.strict,
        open_slots=options.open_slots,
        split=split,
    )
    learned.save(output)
    rule_count = sum(map(len, learned.sections.values()))
    logger.info("%d examples gave %d rules", len(examples), rule_count)


def _learn_model(
    files: list[str], options: HmmLearningOptions, words: list[str], output: str, encoding: str
) -> None:
    from semlat.cli.job import FailureCounter
    from semlat.files import check_not_input
    from semlat.frontends.features import FeatureSettings
    from semlat.frontends.hmm_file import load_hmm, save_hmm
    from semlat.learning.hmm.labelled import read_labelled
    from semlat.learning.hmm.training import learn_hmm
    from semlat.phonetics.pronunciations import load_pronunciations

    failures = FailureCounter()
    initial_model = load_hmm(options.model) if options.model else None
    check_not_input(output)
    features = (initial_model.features if initial_model else FeatureSettings()).with_settings(
        _parse_feature_settings(options.feature)
    )
    recordings = list(
        read_labelled(files, options.text, encoding=encoding, on_error=failures.record_failure)
    )
    read_failure_count = failures.failure_count
    model = learn_hmm(
        recordings,
        vocabulary=words,
        lexicon=load_pronunciations(options.lexicon, encoding) if options.lexicon else None,
        features=features,
        models_a_word=options.models_a_word,
        start=initial_model,
        on_error=failures.record_failure,
    )
    save_hmm(model, output)
    logger.info("the model has %d words and %d vectors", len(model.words), len(model.vectors))
    failures.finish(
        sum(recording.audio is not None for recording in recordings)
        - failures.failure_count
        + read_failure_count
    )


def _parse_feature_settings(pairs: list[str] | None) -> dict[str, Any]:
    try:
        return {
            name: int(value) if value.isdecimal() else float(value)
            for name, value in (pair.split("=") for pair in pairs or ())
        }
    except ValueError:
        raise SemlatError("--feature takes NAME=X, such as sample_rate=16000") from None
