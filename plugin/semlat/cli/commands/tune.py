import logging
from pathlib import Path
from typing import Annotated

from semlat.cli.factories.normalisers import CharacterErrors, ComparisonOptions
from semlat.cli.options import InputOptions, ScaleOptions, SourceOptions, create_file_option
from semlat.formats.names import check_output_suffix

logger = logging.getLogger(__name__)


def tune_weights(
    inputs: InputOptions,
    ref: Annotated[Path, create_file_option("Lines of `utterance word word ...`.")],
    scales: ScaleOptions,
    sources: SourceOptions,
    comparison: ComparisonOptions,
    output: Annotated[str, create_file_option("Where the weights go.", "-o", "--output")] = "-",
    cer: CharacterErrors = False,
) -> None:
    """Choose all weights for the fewest errors on development data.

    Weights given by --lm-weight, --word-penalty or --weight stay as they are.

    \b
    semlat tune dev/ --ref dev/text --documents dev/utt2doc -o weights.json
    semlat rescore test/ --documents test/utt2doc --weights weights.json
    """
    from semlat.cli.factories.lattices import load_documents, read_input_lattices
    from semlat.cli.factories.sources import build_rescorer, parse_weights
    from semlat.cli.job import FailureCounter
    from semlat.evaluation import tuning
    from semlat.formats.tables import read_transcripts

    check_output_suffix(output, (), "weights are JSON")
    failures = FailureCounter()
    references = read_transcripts(ref, inputs.encoding)
    normaliser = comparison.build_normaliser(inputs.encoding, cer)
    documents = load_documents(sources, inputs.encoding)
    tuned = tuning.tune(
        build_rescorer(sources, scales, inputs.encoding),
        read_input_lattices(inputs, failures.record_failure),
        references,
        documents,
        fixed=parse_weights(scales, sources.weight).lattice,
        spelling=normaliser,
        on_error=failures.record_failure,
    )
    tuned.weights.save(output)
    logger.info("before tuning %s", tuned.before)
    logger.info("after tuning  %s", tuned.after)
    failures.finish(len(tuned.after.utterances))
