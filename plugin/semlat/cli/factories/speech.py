"""Options that the commands about phonemes share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Option

from semlat.cli.options import Encoding, create_file_option

if TYPE_CHECKING:
    from semlat.phonetics.channel import Channel
    from semlat.simulation.simulator import Simulator


class PhoneSequence(NamedTuple):
    id: str
    phones: list[str]
    file: str = ""


def parse_rate(text: str) -> float:
    """Parse 0.25 or 25% into [0, 1). A bare 25 is ambiguous, and is rejected."""
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        rate = -1.0
    if not 0 <= rate < 1:
        raise typer.BadParameter(f"write a rate as 0.25 or 25%, not {text}")
    return rate


def create_rate_option(help: str) -> Any:
    return Option(metavar="RATE", parser=parse_rate, help=help, show_default=False)


Lexicon = Annotated[
    Path | None, create_file_option("Lines of `word phone phone ...`. By default, PocketSphinx's.")
]


@dataclass(frozen=True)
class PhonemeOptions:
    lexicon: Lexicon = None
    channel: Annotated[Path | None, create_file_option("A table from `semlat channel`.")] = None
    encoding: Encoding = "utf-8"

    def load_channel(self) -> "Channel":
        from semlat.phonetics.channel_file import load_channel

        return load_channel(self.channel, self.encoding) if self.channel else load_channel()

    def build_simulator(self, channel: "Channel | None" = None, **settings: Any) -> "Simulator":
        from semlat.phonetics.pronunciations import load_pronunciations
        from semlat.simulation.simulator import Simulator

        channel = channel or (self.load_channel() if self.channel else None)
        lexicon = load_pronunciations(self.lexicon, self.encoding) if self.lexicon else None
        return Simulator(lexicon, channel, **settings)


ErrorRate = Annotated[
    float | None, create_rate_option("Of phonemes. By default 25%, or that of your own --channel.")
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same noise.")]
