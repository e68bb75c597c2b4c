"""Groups of options that several commands share, each declared once as a dataclass."""

import dataclasses
import functools
import inspect
import io
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from semlat.defaults import (
    DEFAULT_BEAM,
    DEFAULT_BONUS,
    DEFAULT_HISTORY_TOKENS,
    DEFAULT_MODEL,
    DEFAULT_NBEST_SIZE,
    DEFAULT_SAMPLE_RATE,
)
from semlat.formats.names import InputFormat, OutputFormat, infer_output_format


def _parse_encoding(name: str) -> str:
    try:
        codec = io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise typer.BadParameter(f"{name} is not a text encoding") from None
    return "utf-8-sig" if codec.lower() in ("utf-8", "utf8") else codec


def create_file_option(help: str, *names: str) -> Any:
    return Option(*names, metavar="FILE", help=help, show_default=False)


Encoding = Annotated[str, Option(metavar="NAME", callback=_parse_encoding, help="Of text files.")]
Documents = Annotated[
    Path | None, create_file_option("Lines of `utterance document`. Only these share context.")
]
TargetsFile = Annotated[
    Path | None, create_file_option("Lines of `utterance target`. Each overrides --target.")
]
HotwordsFile = Annotated[
    Path | None, create_file_option("Names and rare words to get right, one on each line.")
]
Spellings = Annotated[
    Path | None, create_file_option("Lines such as `mr mister`: words that count as the same.")
]


Jobs = Annotated[int, Option("-j", "--jobs", min=1, max=1024, help="Processes to use.")]
Tolerance = Annotated[
    float | None, Option(metavar="X", help="Raise it to accept more, or lower it to reject more.")
]


class LmMode(StrEnum):
    REPLACE = "replace"
    ADD = "add"
    INTERPOLATE = "interpolate"


class ActivitySearch(StrEnum):
    NBEST = "nbest"
    MDSA = "mdsa"
    MDLASA = "mdlasa"
    TWO_WAY = "two-way"


@dataclass(frozen=True)
class InputOptions:
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Files, directories, or - for a pipe.")
    ]
    words: Annotated[
        Path | None,
        create_file_option("words.txt for word ids; tokens.txt or bpe.model for tokens."),
    ] = None
    input_format: Annotated[
        InputFormat | None, Option(metavar="NAME", help="Overrides format detection.")
    ] = None
    encoding: Encoding = "utf-8"
    frame_shift: Annotated[
        float | None,
        Option(min=1e-4, max=10, help="Seconds per frame: by default 0.01 in Kaldi, 0.04 in k2."),
    ] = None

    @property
    def worker_options(self) -> "InputOptions":
        """These options without `inputs`, because workers receive lattices, not paths."""
        return dataclasses.replace(self, inputs=[])


@dataclass(frozen=True)
class OutputOptions:
    output: Annotated[
        str,
        Option(
            "-o", "--output", metavar="FILE", help="A file, or for SLF and OpenFst a directory."
        ),
    ] = "-"
    format: Annotated[OutputFormat | None, Option(help="By default, what the name implies.")] = None
    scp: Annotated[Path | None, create_file_option("Also write an index of the Kaldi archive.")] = (
        None
    )

    @property
    def worker_options(self) -> "OutputOptions":
        """Only the format, because workers write no files."""
        return OutputOptions(format=self.format or infer_output_format(self.output))


@dataclass(frozen=True)
class ParallelOptions:
    jobs: Jobs = 1
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
    ] = None
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do only part I of N, counted from 1.")
    ] = None
    resume: Annotated[
        bool,
        Option("--resume", help="Checkpoint beside the output, and skip finished documents."),
    ] = False


@dataclass(frozen=True)
class ScaleOptions:
    lm_weight: Annotated[
        float | None, Option(metavar="X", help="Kaldi's LMWT: acoustic scores are divided by it.")
    ] = None
    word_penalty: Annotated[
        float | None, Option(metavar="X", help="A cost for each word, as in Kaldi.")
    ] = None
    nbest: Annotated[
        int, Option(min=1, max=100_000, help="Hypotheses to write, or to score whole.")
    ] = DEFAULT_NBEST_SIZE


@dataclass(frozen=True)
class SourceOptions:
    hotwords: HotwordsFile = None
    documents: Documents = None
    context: Annotated[
        str | None,
        Option(metavar="TEXT", help="Slides, an agenda or words. Its rare terms are hotwords."),
    ] = None
    lm: Annotated[
        str | None, create_file_option("An ARPA or .lm.bin model, or `pocketsphinx`.")
    ] = None
    lm_mode: Annotated[LmMode, Option(help="What --lm does to a lattice's own LM.")] = (
        LmMode.REPLACE
    )
    old_lm: Annotated[
        str | None, create_file_option("The model to take out of Kaldi's graph cost.")
    ] = None
    no_semantic: Annotated[bool, Option("--no-semantic", help="Disable semantic scoring.")] = False
    columns: Annotated[
        str | None, Option(metavar="NAME,...", help="Use only these semantic columns.")
    ] = None
    dictionary: Annotated[
        Path | None, create_file_option("A table or glossary to replace WordNet.")
    ] = None
    glossary: Annotated[
        list[Path] | None,
        create_file_option("Terms and definitions to add. The terms are hotwords too."),
    ] = None
    activity: Annotated[
        bool, Option("--activity", help="Also rank the N best by the paper's semantic activity.")
    ] = False
    activity_search: Annotated[
        ActivitySearch | None, Option(help="As --activity, but searching the whole lattice.")
    ] = None
    related: Annotated[
        bool, Option("--related", help="Also score each word against all others. It is slower.")
    ] = False
    neural_lm: Annotated[
        str | None, Option(metavar="MODEL", help="Also rank them by this transformers model.")
    ] = None
    neural_history: Annotated[
        int, Option(min=0, help="Tokens of the document that the neural LM sees first.")
    ] = DEFAULT_HISTORY_TOKENS
    weights: Annotated[Path | None, create_file_option("Weights from `semlat tune`.")] = None
    weight: Annotated[
        list[str] | None, Option(metavar="COLUMN=X", help="Set one weight. May be repeated.")
    ] = None
    beam: Annotated[float, Option(help="Paths this far below the best are dropped.")] = DEFAULT_BEAM


@dataclass(frozen=True)
class AcousticOptions:
    model: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Or a transformers model (CTC, transducer, Whisper), or a .npz from `learn`.",
        ),
    ] = DEFAULT_MODEL
    device: Annotated[
        str | None,
        Option(metavar="NAME", help="Such as cpu or cuda:1. By default a GPU if there is one."),
    ] = None
    language: Annotated[
        str | None,
        Option(metavar="CODE", help="For Whisper, such as de. By default it is detected."),
    ] = None
    sample_rate: Annotated[
        int, Option(metavar="HZ", help="Of raw 16-bit samples on standard input.")
    ] = DEFAULT_SAMPLE_RATE
    tokens: Annotated[
        Path | None,
        create_file_option("For .npy: tokens.txt, vocab.json, tokenizer.json or bpe.model."),
    ] = None
    blank_id: Annotated[
        int | None,
        Option(min=0, metavar="N", help="The blank's column, if --tokens does not name it."),
    ] = None
    lexicon: Annotated[
        Path | None, create_file_option("Lines of `word token token ...`, for phones.")
    ] = None


class SearchMethod(StrEnum):
    AUTO = "auto"
    CHART = "chart"
    FINITE_STATE = "finite-state"
    DELVE = "delve"
    DELVE_EXACT = "delve-exact"
    DELVE_EXPECTED = "delve-expected"


Search = Annotated[
    SearchMethod,
    Option(metavar="NAME", help=f"One of {', '.join(method.value for method in SearchMethod)}."),
]


@dataclass(frozen=True)
class GrammarFileOptions:
    grammar: Annotated[
        Path | None, create_file_option("JSGF, SRGS, NLTK's notation, or phrases.")
    ] = None
    start: Annotated[str | None, Option(metavar="RULE", help="Overrides the start rule.")] = None
    lists: Annotated[
        list[str] | None,
        Option("--list", metavar="RULE=FILE", help="Phrases for a rule. May be repeated."),
    ] = None
    errors: Annotated[
        str | None,
        Option(
            metavar="KIND=P,...",
            help="Allow missing, wrong or extra words, at these probabilities.",
        ),
    ] = None
    target: Annotated[
        str | None, Option(metavar="T", help="What is expected, such as 'Order[size=large]'.")
    ] = None
    today: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The date that relative dates count from.")
    ] = None


@dataclass(frozen=True)
class GrammarSearchOptions:
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="The minimum confidence of an accepted command."),
    ] = None
    soft: Annotated[bool, Option("--soft", help="Bias towards the grammar; reject nothing.")] = (
        False
    )
    bonus: Annotated[float, Option(help="With --soft, the bonus per matched word.")] = DEFAULT_BONUS
    search: Search = SearchMethod.AUTO


def flatten_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the fields of each dataclass parameter as Typer options, and regroup them on call."""
    command_parameters = inspect.signature(command).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in command_parameters.items()
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)
    }
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in command_parameters
        for parameter in (
            inspect.signature(groups[name]).parameters.values()
            if name in groups
            else [command_parameters[name]]
        )
    ]

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        group_values = {
            name: group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        command(**group_values, **values)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
