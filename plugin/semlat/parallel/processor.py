"""The computation applied to each document, independent of the process that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from semlat.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
StepOutcome = TypeVar("StepOutcome")

Mapper = Callable[[Iterable[Sequence[Item]]], Iterable[Iterable[Outcome]]]
"""Yields the outcomes of each document, in input order. It may read documents ahead."""


@dataclass(frozen=True)
class DocumentProcessor(Generic[Item, Outcome]):
    """Maps a document's items to outcomes. An `InputError` takes the position of a failed item."""

    process: Callable[[Sequence[Item]], Iterable[Outcome | InputError]]
    finish: Callable[[], None] = lambda: None
    """Logs the warnings that concern the whole run. Called after the last document."""
    process_together: Mapper[Item, Outcome | InputError] | None = None
    """Gives what `process` gives for each document, but faster."""

    def map(self, documents: Iterable[Sequence[Item]]) -> Iterator[Iterable[Outcome | InputError]]:
        """The `Mapper` that runs in this process."""
        yield from self.process_all(documents)
        self.finish()

    def process_all(
        self, documents: Iterable[Sequence[Item]]
    ) -> Iterable[Iterable[Outcome | InputError]]:
        """As `map`, without `finish`."""
        return (self.process_together or partial(map, self.process))(documents)

    def with_step(
        self, step: Callable[[Outcome], StepOutcome]
    ) -> DocumentProcessor[Item, StepOutcome]:
        """Return a processor that also applies `step` to each outcome other than an error."""
        step_processor = create_utterance_processor(step)

        def apply_step(
            outcomes: Iterable[Outcome | InputError],
        ) -> Iterator[StepOutcome | InputError]:
            for outcome in outcomes:
                yield from step_processor.process([outcome])

        return DocumentProcessor(
            lambda document: apply_step(self.process(document)),
            self.finish,
            lambda documents: map(apply_step, self.process_all(documents)),
        )


def create_utterance_processor(
    step: Callable[[Item], Outcome],
) -> DocumentProcessor[Item | InputError, Outcome]:
    """Return a processor that applies `step` to each item, without document context."""

    def process(document: Sequence[Item | InputError]) -> Iterator[Outcome | InputError]:
        for item in document:
            try:
                yield item if isinstance(item, InputError) else step(item)
            except InputError as error:
                yield error

    return DocumentProcessor(process)
