"""The rare-word benchmark of Le and others (2021): utterances, first passes and lists."""

import argparse
import json
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from egs.common.emissions import PARAKEET, EmissionCache, read_audio

import semlat
from semlat.biasing.scorer import HotwordScorer
from semlat.biasing.spoken_forms import normalize_text
from semlat.lattice import Lattice
from semlat.lattice.core import Emissions

FILLERS = ("uh", "um", "ah", "er", "eh", "mm", "hmm")


@dataclass(frozen=True)
class Utterance:
    id: str
    document: str
    reference: list[str]
    rare_words: list[str]
    path: Path
    load_emissions: Callable[[str, Path], Emissions]

    @cached_property
    def emissions(self) -> Emissions:
        return self.load_emissions(self.id, self.path)


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", default=PARAKEET)
    return parser


class Benchmark:
    """One subset: "dev-other" or "test-clean" of LibriSpeech, or "earnings22-clips".

    With a `stride` of n, it has every nth utterance.
    """

    def __init__(
        self, arguments: argparse.Namespace, subset: str, stride: int = 1, model: str = ""
    ) -> None:
        data_directory: Path = arguments.data
        self._cache_arguments = (model or arguments.model, arguments.work)
        self.all_rare_words = (
            (data_directory / "biasing/words/all_rare_words.txt").read_text().split()
        )
        self.common_words = (
            (data_directory / "biasing/words/common_words_5k.txt").read_text().split()
        )
        common_words = {*self.common_words, *(FILLERS if subset == "earnings22-clips" else ())}
        directory = data_directory / subset
        if not directory.exists():
            directory = data_directory / "librispeech" / subset
        paths = sorted(x for x in directory.rglob("*") if x.suffix in (".opus", ".flac"))
        audio_paths = {path.stem: path for path in paths[::stride]}
        transcript_paths = sorted([*directory.rglob("*.trans.txt"), *directory.glob("text")])
        self.utterances = []
        for line in (x for path in transcript_paths for x in path.read_text().splitlines()):
            utterance_id, _, text = line.partition(" ")
            if utterance_id not in audio_paths:
                continue
            reference = normalize_text(text)
            rare_words = sorted(set(reference) - common_words)
            path = audio_paths[utterance_id]
            chapter = utterance_id.rsplit("-", 1)[0]
            self.utterances.append(
                Utterance(utterance_id, chapter, reference, rare_words, path, self._load_emissions)
            )
        published_path = data_directory / "biasing" / "ref" / f"{subset}.biasing_100.tsv"
        lines = published_path.read_text().splitlines() if published_path.exists() else []
        self._published_lists = {line.split("\t")[0]: line.split("\t")[3] for line in lines}

    @cached_property
    def cache(self) -> EmissionCache:
        return EmissionCache(*self._cache_arguments)

    def decode(
        self, use_documents: bool = False, use_document_terms: bool = True
    ) -> dict[str, Lattice]:
        """Run semlat's default decoder, on each utterance alone or by chapter."""
        hotwords = None if use_document_terms else HotwordScorer(use_document_terms=False)
        decoder = semlat.Decoder(
            self.cache.speller, hotwords=hotwords, frame_shift=self.cache.frame_shift
        )
        # Reading an utterance's emissions stores them, if they are not yet on disk.
        paths = [self._locate_emissions(x.id) for x in self.utterances if x.emissions]
        documents = {x.id: x.document for x in self.utterances} if use_documents else None
        return {result.id: result.lattice for result in decoder.decode(paths, documents)}

    def draw_list(self, utterance: Utterance, distractor_count: int) -> list[str]:
        """Return the published list if there is one, or else the rare words and distractors."""
        if distractor_count == 100 and utterance.id in self._published_lists:
            return list(json.loads(self._published_lists[utterance.id]))
        return utterance.rare_words + self._draw_words(utterance.id, distractor_count)

    def draw_false_list(self, utterance: Utterance, distractor_count: int) -> list[str]:
        """Return distractors that are not in the utterance."""
        words = self._draw_words(f"false {utterance.id}", distractor_count)
        return [word for word in words if word not in utterance.rare_words]

    def draw_shared_list(self, utterances: Iterable[Utterance], distractor_count: int) -> list[str]:
        """Return one list with the rare words of all `utterances`, and distractors."""
        rare_words = {word for utterance in utterances for word in utterance.rare_words}
        return sorted(rare_words.union(self._draw_words("shared", distractor_count)))

    def draw_shared_false_list(self, distractor_count: int) -> list[str]:
        """Return distractors that are in no utterance."""
        rare_words = {word for utterance in self.utterances for word in utterance.rare_words}
        return [x for x in self._draw_words("false", distractor_count) if x not in rare_words]

    def draw_phrase_list(self, utterance: Utterance, distractor_count: int) -> list[str]:
        """Return two-word terms: each rare word with a neighbour, and random pairs of words."""
        generator = random.Random(f"phrases {utterance.id}")
        words = utterance.reference
        pairs = []
        for index, word in enumerate(words):
            if word in utterance.rare_words:
                begin = max(index - generator.randrange(2), 0)
                pairs.append(words[begin : begin + 2])
        vocabularies = (self.all_rare_words, self.common_words)
        for _ in range(distractor_count):
            pairs.append([generator.choice(generator.choice(vocabularies)) for _ in range(2)])
        return list(map(" ".join, pairs))

    def group_by_document(self) -> list[list[Utterance]]:
        documents: dict[str, list[Utterance]] = {}
        for utterance in self.utterances:
            documents.setdefault(utterance.document, []).append(utterance)
        return list(documents.values())

    def _draw_words(self, seed: str, count: int) -> list[str]:
        return random.Random(seed).sample(self.all_rare_words, count)

    def _load_emissions(self, utterance_id: str, path: Path) -> Emissions:
        scores = self.cache.get_emissions(utterance_id, partial(read_audio, path))
        return Emissions(scores, self.cache.frame_shift)

    def _locate_emissions(self, utterance_id: str) -> Path:
        return self.cache.directory / f"{utterance_id}.npy"
