import json
import logging
import math
import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from semlat.cli.options import (
    Encoding,
    GrammarFileOptions,
    ParallelOptions,
    Search,
    SearchMethod,
    create_file_option,
)
from semlat.errors import InputError, SemlatError

if TYPE_CHECKING:
    from semlat.formats.formatting import FormattedLattice
    from semlat.parallel.processor import DocumentProcessor

logger = logging.getLogger(__name__)


def parse_text(
    grammar_file: GrammarFileOptions,
    parallel: ParallelOptions,
    text: Annotated[
        str, Argument(metavar="[FILE]", help="A sentence a line; by default a pipe.")
    ] = "-",
    output: Annotated[str, create_file_option("Where the JSON Lines go.", "-o", "--output")] = "-",
    nbest: Annotated[int, Option(min=1, max=100_000, help="Also list so many parses.")] = 1,
    perplexity: Annotated[bool, Option("--perplexity", help="Also report that.")] = False,
    search: Search = SearchMethod.AUTO,
    encoding: Encoding = "utf-8",
) -> None:
    """Parse text, giving for each sentence its number of parses, best tree and meaning.

    \b
    echo "a large latte" | semlat parse --grammar coffee.fcfg
    """
    from semlat.cli.factories.grammars import build_grammar
    from semlat.cli.job import Job
    from semlat.files import get_display_name, open_output, open_text
    from semlat.learning.grammar import training

    if search is SearchMethod.FINITE_STATE:
        raise SemlatError("the finite-state search builds no trees; parse with chart or delve")
    if " " in text and not os.path.exists(text) and not os.path.splitext(text)[1]:  # noqa: PTH110, PTH122
        raise SemlatError(
            f"there is no file {text!r}; to parse those words, pipe them in with echo"
        )
    sentences: dict[int, str] = {}

    def read_numbered_lines() -> Iterator[tuple[str, int, str]]:
        with open_text(text, encoding) as lines:
            for number, line in enumerate(lines, 1):
                if sentence := " ".join(line.split()):
                    if perplexity:
                        sentences[number] = sentence
                    yield get_display_name(text), number, sentence

    create_processor = partial(_create_processor, grammar_file, nbest, search, encoding)
    done_count = 0
    with Job(parallel, output) as job:
        with open_output(output) as results:
            for entry in job.map_utterances(create_processor, [text], read_numbered_lines):
                results.write(entry.data)
                results.flush()
                done_count += 1
        if perplexity:
            grammar = build_grammar(grammar_file, encoding)
            logger.info("perplexity %.3f", training.perplexity(grammar, sentences.values()))
        job.finish(done_count)


def _create_processor(
    grammar_file: GrammarFileOptions, nbest: int, search: SearchMethod, encoding: str
) -> "DocumentProcessor[Any, FormattedLattice]":
    from semlat.cli.factories.grammars import build_grammar, parse_errors
    from semlat.formats.formatting import FormattedLattice
    from semlat.parallel.processor import create_utterance_processor
    from semlat.search.parser import Parser
    from semlat.search.selection import create_delve_search

    grammar = build_grammar(grammar_file, encoding)
    errors = parse_errors(grammar_file)
    parser = Parser(grammar, create_delve_search(grammar, search.value))

    def parse_line(line: tuple[str, int, str]) -> FormattedLattice:
        name, number, sentence = line
        try:
            parses = parser.parse(sentence, errors)
        except InputError as error:
            error.line = number
            raise error.add_location(name) from None
        count = parses.count
        entry = {
            "text": sentence,
            "in_grammar": bool(parses),
            "parses": "infinite" if count == math.inf else count,
        }
        if parses.best:
            entry |= parses.best.as_dict() | {"inside": parses.inside}
        else:
            entry |= {
                "tree": None,
                "meaning": {},
                "unknown": parser.find_oov_words(sentence.split()),
            }
        if nbest > 1:
            entry["nbest"] = [parse.as_dict() for parse in parses.n_best(nbest)]
        return FormattedLattice(str(number), f"{json.dumps(entry, ensure_ascii=False)}\n".encode())

    return create_utterance_processor(parse_line)
