import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from semlat.cli.factories.normalisers import CharacterErrors, ComparisonOptions
from semlat.cli.options import Encoding, create_file_option
from semlat.errors import SemlatError

if TYPE_CHECKING:
    from semlat.evaluation.normalisation import Normaliser
    from semlat.evaluation.wer import Transcripts

logger = logging.getLogger(__name__)


def score_transcripts(
    ref: Annotated[
        str, Argument(metavar="REF", help="Lines of `utterance word word ...`, or JSON Lines.")
    ],
    hyp: Annotated[str, Argument(metavar="HYP", help="The same, or - for a pipe.")],
    comparison: ComparisonOptions,
    baseline: Annotated[str | None, create_file_option("Hypotheses to compare with.")] = None,
    documents: Annotated[
        str | None, create_file_option("Resample documents, not utterances.")
    ] = None,
    hotwords: Annotated[
        Path | None, create_file_option("Also give B-WER, U-WER, precision and recall of these.")
    ] = None,
    alignments: Annotated[
        bool, Option("--alignments", help="Show each utterance's errors.")
    ] = False,
    present: Annotated[
        bool, Option("--present", help="Skip utterances missing from HYP. They count as deleted.")
    ] = False,
    sclite: Annotated[bool, Option("--sclite", help="Align with sclite's costs.")] = False,
    cer: CharacterErrors = False,
    oracle: Annotated[
        bool, Option("--oracle", help="HYP holds lattices or N-best lists: score the closest path.")
    ] = False,
    words: Annotated[
        Path | None, create_file_option("The word table of --oracle's lattices.")
    ] = None,
    icefall: Annotated[
        Path | None, Option(metavar="DIR", help="Also write icefall's recogs- and errs- files.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Count word errors, and test a gain over a baseline.

    Case and the punctuation around words are ignored by default.

    \b
    semlat score test/text hyp.txt --baseline first-pass.txt
    semlat score test/text lattices/ --oracle
    """
    from semlat.evaluation.icefall import save_results
    from semlat.evaluation.normalisation import tokenise_transcript
    from semlat.evaluation.wer import count_errors, format_alignment, paired_gain
    from semlat.files import open_output
    from semlat.formats.tables import read_documents, read_transcripts

    if documents and not baseline:
        raise SemlatError("--documents shapes the interval, which needs a --baseline")
    if words and not oracle:
        raise SemlatError("--words is for lattices, which need --oracle")
    normaliser = comparison.build_normaliser(encoding, cer)
    references = read_transcripts(ref, encoding, ascii_spaces=comparison.exact)
    if oracle:
        hypotheses = _read_oracle_hypotheses(hyp, words, encoding, references, normaliser)
    else:
        hypotheses = read_transcripts(hyp, encoding, ascii_spaces=comparison.exact)
    if not references.keys() & hypotheses.keys():
        raise SemlatError(f"{ref} and {hyp} have no utterance id in common")
    if unreferenced_ids := hypotheses.keys() - references.keys():
        logger.warning(
            "%d hypotheses have no reference, such as %s",
            len(unreferenced_ids),
            min(unreferenced_ids),
        )
    missing_count = len(references.keys() - hypotheses.keys())
    if present:
        references = {id: text for id, text in references.items() if id in hypotheses}

    counts = count_errors(references, hypotheses, normaliser, sclite)
    wrong_count = int((counts.errors > 0).sum())
    lines = [
        f"{counts} [PARTIAL]" if comparison.exact and missing_count else str(counts),
        f"%SER {100 * wrong_count / len(references):.2f} [ {wrong_count} / {len(references)} ]",
        f"Scored {len(references)} sentences, {missing_count} not present in hyp.",
    ]
    if hotwords:
        from semlat.biasing.term_lists import read_terms
        from semlat.evaluation.hotword_metrics import count_hotword_errors

        terms = [term.text for term in read_terms(hotwords, encoding)]
        lines.append(str(count_hotword_errors(references, hypotheses, terms, normaliser)))
    if baseline:
        baseline_hypotheses = read_transcripts(baseline, encoding, ascii_spaces=comparison.exact)
        if unpaired := (baseline_hypotheses.keys() ^ hypotheses.keys()) & references.keys():
            logger.warning(
                "%d utterances are in only one of the two, such as %s", len(unpaired), min(unpaired)
            )
        baseline_counts = count_errors(references, baseline_hypotheses, normaliser, sclite)
        gain = paired_gain(
            baseline_counts, counts, read_documents(documents, encoding) if documents else None
        )
        lines += [
            f"Baseline: {baseline_counts}",
            f"Errors avoided: {gain} (95% paired bootstrap interval)",
        ]
    pairs = [(id, text, hypotheses.get(id, [])) for id, text in references.items()]
    if icefall:
        results = [
            (id, tokenise_transcript(expected, normaliser), tokenise_transcript(actual, normaliser))
            for id, expected, actual in pairs
        ]
        save_results(icefall, Path(ref).stem, {Path(hyp).stem: results})
    if alignments:
        for id, expected, actual in pairs:
            lines.append(f"{id} {format_alignment(expected, actual, normaliser, sclite)}")
    with open_output("-") as stream:
        stream.write("".join(f"{line}\n" for line in lines).encode())


def _read_oracle_hypotheses(
    path: str,
    words: Path | None,
    encoding: str,
    references: "Transcripts",
    normaliser: "Normaliser",
) -> dict[str, list[str]]:
    from semlat.evaluation.oracle import find_oracle_words
    from semlat.formats.reading import read_lattices

    hypotheses = {}
    for lattice in read_lattices(path, words=words, encoding=encoding):
        if lattice.id in hypotheses:
            raise SemlatError(f"{path} has two utterances with the id {lattice.id}")
        reference = references.get(lattice.id, ())
        hypotheses[lattice.id] = find_oracle_words(lattice, reference, normaliser)
    return hypotheses
