"""Finding recordings and building their Decoder from options."""

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from semlat.cli.factories.grammars import (
    build_grammar,
    check_threshold,
    load_targets,
    parse_errors,
    warn_unused_targets,
)
from semlat.cli.factories.sources import build_rescorer
from semlat.cli.options import (
    AcousticOptions,
    GrammarFileOptions,
    GrammarSearchOptions,
    ScaleOptions,
    SourceOptions,
)
from semlat.defaults import DEFAULT_CTC_FRAME_SHIFT, DEFAULT_MODEL
from semlat.errors import InputError, SemlatError
from semlat.formats.audio import Recording
from semlat.formats.recordings import find_documents
from semlat.parallel.documents import Documents
from semlat.pipeline.decoder import Decoder
from semlat.tokens.lexicon import Speller

_NO_LM = "none"


def find_input_recordings(
    inputs: list[str],
    acoustics: AcousticOptions,
    document_by_id: Documents | None,
    targets: Path | None,
    encoding: str,
) -> list[Sequence[Recording | InputError]]:
    documents = find_documents(
        inputs, document_by_id, encoding, expects_scores=bool(acoustics.tokens)
    )
    deque(warn_unused_targets(targets, encoding, itertools.chain.from_iterable(documents)), 0)
    return documents


def build_decoder(
    acoustics: AcousticOptions,
    scales: ScaleOptions,
    sources: SourceOptions,
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    targets: Path | None,
    frame_shift: float,
    encoding: str,
) -> Decoder:
    tokens = acoustics.tokens
    lexicon = acoustics.lexicon
    if (tokens and acoustics.model != DEFAULT_MODEL) or (lexicon and not tokens):
        raise SemlatError("--tokens, and any --lexicon, are for .npy scores; a --model has its own")
    if acoustics.blank_id is not None and not tokens:
        raise SemlatError("--blank-id needs --tokens")
    check_threshold(grammar_file, grammar_search)
    if grammar_search.bonus != GrammarSearchOptions.bonus and not grammar_search.soft:
        raise SemlatError("--bonus needs --soft")
    if frame_shift != DEFAULT_CTC_FRAME_SHIFT and not tokens:
        raise SemlatError("--frame-shift is for .npy scores")
    grammar = (
        None
        if (grammar_file, grammar_search) == (GrammarFileOptions(), GrammarSearchOptions())
        else build_grammar(grammar_file, encoding)
    )
    use_lm = sources.lm != _NO_LM
    decoder = Decoder(
        Speller.read(tokens, lexicon, encoding, blank=acoustics.blank_id)
        if tokens
        else acoustics.model,
        grammar,
        soft=grammar_search.soft,
        bonus=grammar_search.bonus,
        threshold=grammar_search.threshold,
        errors=parse_errors(grammar_file),
        search=grammar_search.search.value,
        rescorer=build_rescorer(
            sources if use_lm else replace(sources, lm=None),
            scales,
            encoding,
            has_closed_vocabulary=grammar is not None and not grammar_search.soft,
            device=acoustics.device,
        ),
        use_lm=use_lm,
        frame_shift=frame_shift,
        device=acoustics.device,
        language=acoustics.language,
    )
    decoder.targets = load_targets(targets, grammar, encoding)
    return decoder
