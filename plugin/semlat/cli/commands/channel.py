from pathlib import Path
from typing import Annotated

from typer import Argument

from semlat.cli.factories.speech import Lexicon
from semlat.cli.options import Encoding, create_file_option


def estimate_channel(
    ref: Annotated[str, Argument(metavar="REF", help="Lines of `utterance word word ...`.")],
    observed: Annotated[
        str,
        Argument(
            metavar="HEARD",
            help="Lines of `utterance phone phone ...`; or an audio directory, for PocketSphinx.",
        ),
    ],
    output: Annotated[str, create_file_option("Where the table goes.", "-o", "--output")] = "-",
    lexicon: Lexicon = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Learn how a recogniser confuses, drops and inserts phonemes.

    \b
    semlat channel data/text decoded-phones.txt --lexicon lexicon.txt -o channel.tsv
    semlat channel data/text audio/ -o channel.tsv
    """
    from semlat.cli.job import FailureCounter
    from semlat.formats.tables import read_transcripts
    from semlat.learning.channel import learn_channel
    from semlat.phonetics.channel_file import save_channel
    from semlat.phonetics.pronunciations import load_pronunciations

    failures = FailureCounter()
    transcripts = read_transcripts(ref, encoding)
    pronunciations = load_pronunciations(lexicon, encoding)
    if Path(observed).is_dir():
        from semlat.frontends.sphinx_phones import decode_directory

        phonemes = dict(decode_directory(Path(observed), transcripts, failures.record_failure))
    else:
        phonemes = read_transcripts(observed, encoding)
    save_channel(learn_channel(transcripts, phonemes, pronunciations), output)
    failures.finish(len(transcripts.keys() & phonemes.keys()))
