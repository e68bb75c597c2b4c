"""The Typer application. Commands defer their imports, so that `--help` is fast."""

from collections.abc import Callable
from typing import Annotated

import typer

from semlat.cli import demo
from semlat.cli.commands import (
    assess,
    channel,
    compile,
    convert,
    decode,
    dictionary,
    learn,
    parse,
    recognise,
    report,
    rescore,
    sample,
    score,
    simulate,
    train,
    tune,
)
from semlat.cli.options import flatten_option_groups

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "rescore": rescore.rescore_lattices,
    "decode": decode.decode_recordings,
    "parse": parse.parse_text,
    "sample": sample.sample_sentences,
    "train": train.train_grammar,
    "learn": learn.learn_grammar_or_model,
    "simulate": simulate.simulate_recognition,
    "channel": channel.estimate_channel,
    "recognise": recognise.recognise_phonemes,
    "assess": assess.run_assessment,
    "tune": tune.tune_weights,
    "score": score.score_transcripts,
    "report": report.generate_report,
    "compile": compile.compile_graph,
    "convert": convert.convert_format,
    "dictionary": dictionary.compile_dictionary,
}
for name, command in COMMANDS.items():
    app.command(name)(flatten_option_groups(command))


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"semlat {version('semlat')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Rescore speech recognition lattices with dictionary meaning and document context.

    To get names and rare words right, pass --hotwords to `rescore` or `decode`.
    """
