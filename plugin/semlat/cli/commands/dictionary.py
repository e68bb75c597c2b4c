import dataclasses
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from semlat.cli.options import Encoding, create_file_option
from semlat.errors import SemlatError

logger = logging.getLogger(__name__)


def compile_dictionary(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A WordNet directory, or a glossary.")],
    output: Annotated[Path, create_file_option("The table, named *.npz.", "-o", "--output")],
    frequencies: Annotated[
        str | None,
        create_file_option("An n-gram model that gives the language's word frequencies."),
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Compile a dictionary into a table for --dictionary.

    \b
    semlat dictionary /usr/share/wordnet --frequencies pocketsphinx -o wordnet.npz
    semlat dictionary deutsch.jsonl --frequencies de.arpa.gz -o deutsch.npz
    """
    from semlat.lm.ngram import load_lm
    from semlat.semantics.glossary import read_glossary
    from semlat.semantics.table import compile_table
    from semlat.semantics.wordnet import read_wordnet

    if output.suffix != ".npz":
        raise SemlatError(f"--output must end in .npz, got {output}")
    entries = read_wordnet(source) if source.is_dir() else read_glossary(source, encoding)
    if frequencies:
        entries = dataclasses.replace(
            entries, frequencies=load_lm(frequencies, encoding).compute_unigram_probabilities()
        )
    compile_table(entries).save(output)
    logger.info("%d senses written to %s", len(entries.senses), output)
