"""Compiling or loading, before a stream starts, the kernels and data that its turns can need.

Kernels are compiled for types and not for data, so a small grammar and a scripted model suffice.
"""

from __future__ import annotations

import functools
import string
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from semlat.arrays import Floats
from semlat.formats.reading import read_lattices
from semlat.grammar.grammar import Grammar
from semlat.lattice import from_hypotheses
from semlat.pipeline.backends.ctc import CtcBackend
from semlat.pipeline.rescorer import Rescorer
from semlat.recognition.lattice import Recogniser
from semlat.search.parser import Parser
from semlat.search.selection import Method

if TYPE_CHECKING:
    from semlat.pipeline.decoder import Decoder

_LATTICE_PATH = Path(__file__).parents[1] / "data/demo/talk-01.slf.gz"
_GRAMMAR = """
S -> Call | 'stop' | Verb[n=?n] Noun[n=?n]
Call[who=?w] -> 'call' Name[value=?w]
Name[value=1] -> 'ann'
Name[value=2] -> 'anne'
Verb[n=1] -> 'open'
Noun[n=1] -> 'door'
"""
_FREE_TEXT_RULES = "S -> 'note' Text | Text 'please'\n%text Text\n"
_TRANSCRIPTS = ("call ann", "do not open the door", "note the kubernetis cluster", "stop 25", "")
_HOTWORDS = ("Kubernetes", "Ann Lee", "Zbigniew")
_GARBAGE_COLLECTION_WORDS = 2000


class _ScriptedModel:
    tokens = ("<blk>", "|", *string.ascii_lowercase, *string.digits)
    sample_rate = 16_000
    frame_shift = 0.02
    transcript = ""

    def __call__(self, samples: Floats) -> Floats:
        ids = [self.tokens.index(letter) for letter in self.transcript.replace(" ", "|")]
        frames = [0, *(frame for id in ids for frame in (id, 0))]
        return 8 * np.eye(len(self.tokens), dtype=np.float32)[frames]


def warm_up(decoder: Decoder) -> None:
    """Run every stage of `decoder` once. The caller's own knowledge sources are not called."""
    rescorer = decoder.rescorer
    recogniser = rescorer.grammar
    is_ctc = isinstance(decoder.backend, CtcBackend)
    if recogniser:
        _warm_up_grammar(is_ctc, recogniser.is_soft, recogniser.options.search)
    if not decoder.backend.applies_grammar:
        _warm_up_hotwords(is_ctc)
    if not (is_ctc and decoder.backend.applies_grammar):
        rescorer.with_settings(sources=(), grammar=None, hotwords=None)(_LATTICE_PATH)


def _decode_transcripts(decoder: Decoder, model: _ScriptedModel, target: str | None = None) -> None:
    samples = np.linspace(-0.5, 0.5, model.sample_rate, dtype=np.float32)
    for model.transcript in _TRANSCRIPTS:
        for result in decoder.decode_part(samples, "", target, may_split=True):
            result.to_dict()


def _create_decoder(model: _ScriptedModel, **options: Any) -> Decoder:
    from semlat.pipeline.decoder import Decoder  # which imports this module

    return Decoder(model, rescorer=Rescorer(semantic=False), use_lm=False, **options)


@functools.cache
def _warm_up_grammar(is_ctc: bool, soft: bool, search: Method) -> None:
    model = _ScriptedModel()
    with_free_text = Grammar.from_string(_GRAMMAR + _FREE_TEXT_RULES)
    Parser(with_free_text).find_best_parse(["note"] * _GARBAGE_COLLECTION_WORDS)
    for grammar in (Grammar.from_string(_GRAMMAR), with_free_text):
        if is_ctc:
            decoder = _create_decoder(model, grammar=grammar, soft=soft, search=search)
            _decode_transcripts(decoder, model)
            _decode_transcripts(decoder, model, "Call")
            continue
        lattices = [from_hypotheses("", [text, "call anne"], {}) for text in _TRANSCRIPTS]
        recogniser = Recogniser(grammar, soft=soft, search=search)
        rescorer = Rescorer(semantic=False, grammar=recogniser)
        for result in rescorer.rescore([*read_lattices(_LATTICE_PATH), *lattices]):
            result.to_dict()


@functools.cache
def _warm_up_hotwords(is_ctc: bool) -> None:
    if is_ctc:
        model = _ScriptedModel()
        _decode_transcripts(_create_decoder(model, hotwords=_HOTWORDS), model)
    else:
        Rescorer(semantic=False, hotwords=_HOTWORDS)(_LATTICE_PATH).to_dict()
