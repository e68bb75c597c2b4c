"""Building a Rescorer from the options for knowledge sources and weights."""

import logging
from functools import partial
from pathlib import Path

from semlat.biasing.hotwords import Hotwords
from semlat.biasing.scorer import HotwordScorer
from semlat.biasing.term_lists import read_glossary_terms, read_terms
from semlat.cli.factories.grammars import build_recogniser, load_targets
from semlat.cli.factories.lattices import load_input_table
from semlat.cli.options import (
    ActivitySearch,
    GrammarFileOptions,
    GrammarSearchOptions,
    InputOptions,
    ScaleOptions,
    SourceOptions,
)
from semlat.errors import SemlatError
from semlat.lm.ngram import load_lm
from semlat.lm.rescoring import NgramRescorer
from semlat.pipeline import Rescorer, Weights
from semlat.pipeline.sources import Source
from semlat.recognition.lattice import Recogniser
from semlat.semantics.activity import ActivityScorer
from semlat.semantics.context import read_context
from semlat.semantics.dictionary import load_dictionary
from semlat.semantics.scorer import SEMANTIC_COLUMNS, SemanticScorer
from semlat.tokens.outputs import find_oov_words

logger = logging.getLogger(__name__)


def build_rescorer(
    sources: SourceOptions,
    scales: ScaleOptions,
    encoding: str,
    grammar: Recogniser | None = None,
    *,
    has_closed_vocabulary: bool = False,
    device: str | None = None,
) -> Rescorer:
    """Build the rescorer of the source options.

    With `has_closed_vocabulary`, as under a hard grammar, a glossary or context gives no hotwords.
    """
    has_implied_terms = bool(sources.glossary or sources.context) and not has_closed_vocabulary
    has_hotwords = bool(sources.hotwords) or has_implied_terms
    weights = Weights.load(sources.weights, encoding) if sources.weights else Weights()
    weights = weights.updated(parse_weights(scales, sources.weight))
    new_lm, old_lm = (
        load_lm(name, encoding) if name else None for name in (sources.lm, sources.old_lm)
    )
    semantic, extra_sources = _build_semantic_sources(sources, encoding, has_hotwords)
    hotwords = None
    if has_hotwords:
        # The context may be a pipe, which can be read only once.
        context = semantic.context_text if isinstance(semantic, SemanticScorer) else None
        hotwords = build_hotword_scorer(sources, encoding, context)
    if sources.neural_lm:
        from semlat.lm.neural import NeuralScorer

        extra_sources.append(NeuralScorer(sources.neural_lm, sources.neural_history, device))
    return Rescorer(
        NgramRescorer(new_lm, sources.lm_mode.value, old_lm),
        semantic=semantic,
        sources=extra_sources,
        hotwords=hotwords,
        grammar=grammar,
        weights=weights,
        beam=sources.beam,
        n=scales.nbest,
    )


def build_hotword_scorer(
    sources: SourceOptions, encoding: str, context: str | None = None
) -> HotwordScorer:
    """Return the scorer for --hotwords, --glossary and --context, which may all be absent."""
    terms = []
    for glossary in sources.glossary or ():
        if glossary.is_fifo():  # The dictionary reads it too.
            logger.warning("%s can be read only once, so its terms are not hotwords", glossary)
        else:
            terms += read_glossary_terms(glossary, encoding)
    terms += read_terms(sources.hotwords, encoding) if sources.hotwords else []
    if context is None:
        context = read_context(sources.context or "", encoding)
    return HotwordScorer(Hotwords(terms) if terms else None, context=context)


def build_grammar_rescorer(
    inputs: InputOptions,
    scales: ScaleOptions,
    sources: SourceOptions,
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    targets: Path | None,
    tolerance: float | None,
    *,
    writes_word_ids: bool = False,
) -> Rescorer:
    grammar = build_recogniser(grammar_file, grammar_search, tolerance, inputs.encoding)
    table = load_input_table(inputs)
    if grammar and table:
        grammar.check_vocabulary(partial(find_oov_words, table), table.name)
    is_hard = grammar is not None and not grammar.is_soft
    is_closed = is_hard or (writes_word_ids and table is not None and not table.has_pieces)
    rescorer = build_rescorer(
        sources, scales, inputs.encoding, grammar, has_closed_vocabulary=is_closed
    )
    rescorer.targets = load_targets(targets, grammar.grammar if grammar else None, inputs.encoding)
    return rescorer


def parse_weights(scales: ScaleOptions, assignments: list[str] | None = None) -> Weights:
    """Return the weights set by --lm-weight, --word-penalty and --weight."""
    columns = {}
    for assignment in assignments or ():
        name, _, value = assignment.partition("=")
        try:
            columns[name.strip()] = float(value)
        except ValueError:
            raise SemlatError(f"--weight takes COLUMN=NUMBER, not {assignment!r}") from None
    return Weights.of(scales.lm_weight, scales.word_penalty).updated(Weights(columns))


def _build_semantic_sources(
    sources: SourceOptions, encoding: str, has_hotwords: bool
) -> tuple[SemanticScorer | bool, list[Source]]:
    """Return the semantic scorer (False if disabled) and the other dictionary-based sources."""
    search = sources.activity_search or (ActivitySearch.NBEST if sources.activity else None)
    needs_dictionary = bool(search or sources.related or not sources.no_semantic)
    glossary, context = (None, None) if has_hotwords else (sources.glossary, sources.context)
    has_unused_dictionary = not needs_dictionary and (sources.dictionary or glossary)
    if has_unused_dictionary or (sources.no_semantic and (context or sources.columns)):
        raise SemlatError("options about meaning have no effect with --no-semantic")
    if not needs_dictionary:
        return False, []
    dictionary = load_dictionary(sources.dictionary, sources.glossary or (), encoding)
    extra_sources: list[Source] = [ActivityScorer(dictionary, search.value)] if search else []
    if sources.related:
        from semlat.semantics.relatedness import RelatednessScorer  # SciPy is slow to import

        extra_sources.append(RelatednessScorer(dictionary))
    if sources.no_semantic:
        return False, extra_sources
    columns = sources.columns or SEMANTIC_COLUMNS
    return SemanticScorer(dictionary, sources.context or "", columns, encoding), extra_sources
