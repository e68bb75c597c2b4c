"""Measure hotwords in the beam search of a transducer or Whisper, beside their alternatives."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import transformers
from egs.biasing.corpus import Benchmark, build_parser
from egs.biasing.scoring import count_errors, print_comparison, print_headings
from egs.common.emissions import read_audio
from egs.common.encodings import PARAKEET_TDT, EncodingCache

import semlat
from semlat.biasing.spoken_forms import normalize_text
from semlat.frontends.sequence import Encoding, Scorers, SearchOptions
from semlat.frontends.transducer import TransducerModel
from semlat.frontends.whisper import WhisperEncoding, WhisperModel
from semlat.lattice import SCORE, Lattice, Result
from semlat.lattice.build import from_hypotheses
from semlat.pipeline.backends.sequence import SequenceBackend
from semlat.stepwise.hotwords import HotwordTokenScorer

BASELINE = "none"
MAX_PROMPT_TOKENS = 223
DISTRACTOR_COUNT = 1000
ABBREVIATIONS = {"mr": "mister", "mrs": "missus", "dr": "doctor", "st": "saint"}
"""LibriSpeech spells these out, and models with punctuation do not."""


class Experiment:
    """Each condition's transcripts by utterance id, and the CPU seconds of its last stage."""

    def __init__(
        self, model: TransducerModel | WhisperModel, scales: Sequence[float], use_prompt: bool
    ) -> None:
        self.model = model
        self.scales = scales
        self.use_prompt = use_prompt
        self.texts: dict[str, dict[str, str]] = defaultdict(dict)
        self.seconds: dict[str, float] = defaultdict(float)
        self._backend = SequenceBackend(model, semlat.Rescorer(hotwords=[]))
        HotwordTokenScorer(["warm"], model.speller)  # indexes the model's tokens, once

    def run_batch(self, words: Mapping[str, list[str]], encodings: Sequence[Encoding]) -> None:
        """`words` has the list of each of `encodings`, by utterance id."""
        ids = list(words)
        lists = {id: semlat.Hotwords(words[id]) for id in ids}
        corrector = semlat.Rescorer(hotwords=lists, semantic=False)
        lattices = self._search(BASELINE, ids, encodings)
        if self.use_prompt:
            self.run_prompts(words, encodings)
        texts = [from_hypotheses(id, [self.texts[BASELINE][id]], {SCORE: [0.0]}) for id in ids]
        self._rescore("correcting the text", texts, corrector)
        self._rescore("correcting the lattice", lattices, corrector)
        for scale in self.scales:
            scorers = [HotwordTokenScorer(lists[id], self.model.speller, scale=scale) for id in ids]
            name = f"in the search, at scale {scale}"
            lattices = self._search(name, ids, encodings, scorers)
            self._rescore(
                f"{name}, then default rescoring", lattices, semlat.Rescorer(hotwords=lists)
            )

    def run_prompts(self, words: Mapping[str, list[str]], encodings: Sequence[Encoding]) -> None:
        """Search greedily, as Whisper does by default, without and with each list as a prompt."""
        greedy = SearchOptions(beam_size=1)
        self._search("none, greedy", list(words), encodings, options=greedy)
        prompted = list(map(self._add_prompt, encodings, words.values()))
        self._search("in Whisper's prompt, greedy", list(words), prompted, options=greedy)

    def print_table(self, benchmark: Benchmark) -> None:
        print_headings("List")
        counts = {
            name: count_errors(benchmark, {id: expand_abbreviations(x) for id, x in texts.items()})
            for name, texts in self.texts.items()
        }
        for name in counts:
            print_comparison(name, counts[BASELINE], counts[name], self.seconds[name])

    def _search(
        self,
        name: str,
        ids: Sequence[str],
        encodings: Sequence[Encoding],
        scorers: Scorers | None = None,
        options: SearchOptions | None = None,
    ) -> list[Lattice]:
        with self._measure_time(name):
            results = self.model.search(encodings, scorers, options)
        lattices = list(map(self._backend.build_lattice, ids, results))
        self.texts[name] |= {x.id: Result.from_best_path(x).text for x in lattices}
        return lattices

    def _rescore(self, name: str, lattices: Sequence[Lattice], rescorer: semlat.Rescorer) -> None:
        with self._measure_time(name):
            self.texts[name] |= {result.id: result.text for result in rescorer.rescore(lattices)}

    def _add_prompt(self, encoding: Encoding, words: Sequence[str]) -> Encoding:
        """Whisper keeps the end of a prompt, so most of a long list is cut off."""
        assert isinstance(encoding, WhisperEncoding)
        start_id, *token_ids = self._tokenizer.get_prompt_ids(", ".join(words)).tolist()
        prompt = (start_id, *token_ids[-MAX_PROMPT_TOKENS:], *encoding.prompt)
        return replace(encoding, prompt=prompt)

    @cached_property
    def _tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.model.name)

    @contextmanager
    def _measure_time(self, name: str) -> Iterator[None]:
        start_time = time.process_time()
        yield
        self.seconds[name] += time.process_time() - start_time


def expand_abbreviations(text: str) -> str:
    return " ".join(ABBREVIATIONS.get(word, word) for word in normalize_text(text))


def main() -> None:
    parser = build_parser(__doc__)
    parser.set_defaults(model=PARAKEET_TDT)
    parser.add_argument("--subset", default="test-clean")
    parser.add_argument("--stride", type=int, default=1, help="take every nth utterance")
    parser.add_argument("--scales", type=float, nargs="+", help="by default the model's own")
    parser.add_argument("--prompt", action="store_true", help="also put the list in the prompt")
    arguments = parser.parse_args()
    name = arguments.model
    cache = EncodingCache(name, arguments.work)
    model = cache.model
    benchmark = Benchmark(arguments, arguments.subset, arguments.stride)
    experiment = Experiment(model, arguments.scales or [model.hotword_scale], arguments.prompt)
    utterances = sorted(benchmark.utterances, key=lambda x: x.path.stat().st_size)
    for begin in range(0, len(utterances), model.batch_size):
        batch = utterances[begin : begin + model.batch_size]
        lists = {x.id: benchmark.draw_list(x, DISTRACTOR_COUNT) for x in batch}
        for id, words in lists.items():
            random.Random(id).shuffle(words)  # a prompt keeps only the end of its list
        experiment.run_batch(lists, [cache.get_encoding(x.id, read_audio(x.path)) for x in batch])
    print(f"{arguments.subset}, {name}, {len(benchmark.utterances)} utterances\n")
    experiment.print_table(benchmark)


if __name__ == "__main__":
    main()
