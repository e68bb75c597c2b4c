import logging
import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from semlat.cli.options import Encoding, GrammarFileOptions, HotwordsFile, create_file_option
from semlat.errors import SemlatError

logger = logging.getLogger(__name__)


class GraphType(StrEnum):
    G = "G"
    LG = "LG"
    HLG = "HLG"


def compile_graph(
    output: Annotated[
        str,
        create_file_option(
            "For a graph, a .pt file is for k2, and any other is OpenFst text.", "-o", "--output"
        ),
    ],
    grammar_file: GrammarFileOptions,
    source: Annotated[Path | None, Argument(metavar="GRAMMAR", help="Or --grammar.")] = None,
    lang: Annotated[
        Path | None, Option(metavar="DIR", help="Has words.txt, tokens.txt and lexicon.txt.")
    ] = None,
    hotwords: HotwordsFile = None,
    tokens: Annotated[
        Path | None, create_file_option("For --hotwords: the model's tokens.txt or bpe.model.")
    ] = None,
    graph: Annotated[
        GraphType | None, Option(case_sensitive=False, help="By default the output's name, or HLG.")
    ] = None,
    depth: Annotated[
        int | None, Option(min=0, max=100, metavar="N", help="Cut rules that nest in themselves.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Compile a grammar to a graph for k2 or OpenFst, or hotwords for sherpa-onnx.

    \b
    semlat compile commands.gram --lang data/lang_bpe_500 -o commands/HLG.pt
    semlat compile sums.cfg --depth 3 --lang data/lang_phone -o G.fst.txt
    semlat compile --hotwords names.txt --tokens model/tokens.txt -o hotwords.txt
    """
    from semlat.cli.factories.grammars import build_grammar
    from semlat.tokens.decoding_graph import GRAPHS, compile_grammar

    if hotwords:
        if source or graph or depth is not None or grammar_file != GrammarFileOptions():
            raise SemlatError("compile takes a grammar or --hotwords, not both")
        _compile_hotwords(hotwords, tokens or (lang and lang / "tokens.txt"), output, encoding)
        return
    if lang is None or tokens:
        raise SemlatError("a grammar needs --lang DIR; --tokens is for --hotwords")
    if grammar_file.errors:
        raise SemlatError("--errors is for lattices and text; a first pass can find every word")
    grammar_file = replace(grammar_file, grammar=source or grammar_file.grammar)
    stem = re.split("[._-]", Path(output).name)[0]
    name = graph.value if graph else stem if stem in GRAPHS else "HLG"
    decoding_graph = compile_grammar(
        build_grammar(grammar_file, encoding), lang, output, name, depth=depth, encoding=encoding
    )
    logger.info(
        "%s has %d states and %d arcs", name, decoding_graph.num_states, len(decoding_graph.source)
    )


def _compile_hotwords(hotwords: Path, tokens: Path | None, output: str, encoding: str) -> None:
    from semlat.biasing.sherpa import write_sherpa_hotwords
    from semlat.biasing.term_lists import load_hotwords
    from semlat.tokens.lexicon import Speller

    if tokens is None:
        raise SemlatError("--hotwords needs the model's --tokens, which decide case and boosts")
    speller = Speller.read(tokens, encoding=encoding)
    phrase_count = write_sherpa_hotwords(load_hotwords(hotwords, encoding), speller, output)
    logger.info("wrote %d phrases for sherpa-onnx", phrase_count)
