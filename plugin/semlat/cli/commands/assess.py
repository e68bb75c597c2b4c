import json
from typing import Annotated

from typer import Option

from semlat.cli.factories.speech import PhonemeOptions, Seed, parse_rate
from semlat.cli.options import GrammarFileOptions
from semlat.errors import SemlatError


def run_assessment(
    grammar_file: GrammarFileOptions,
    speech: PhonemeOptions,
    error_rates: Annotated[
        str, Option(metavar="RATE,...", help="The phoneme error rates to simulate.")
    ] = "10%,20%,30%,40%,50%",
    count: Annotated[
        int, Option("-n", "--count", min=1, max=100_000, help="Sentences for each rate.")
    ] = 200,
    confusions: Annotated[int, Option(min=1, help="How many to list.")] = 15,
    seed: Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Give all of it as JSON.")] = False,
) -> None:
    """Test a grammar before any audio exists: its errors in noise, and the phrases it confuses.

    \b
    semlat assess --grammar commands.gram
    """
    rates = [parse_rate(text) for text in error_rates.replace(",", " ").split()]
    if grammar_file.errors or not rates:
        raise SemlatError("the noise is set by --error-rates, such as 10%,30%")

    from semlat.cli.factories.grammars import build_grammar
    from semlat.evaluation.assessment import assess_grammar
    from semlat.files import open_output

    grammar = build_grammar(grammar_file, speech.encoding)
    assessment = assess_grammar(grammar, rates, count, speech.build_simulator(seed=seed))
    entry = {
        "sentences": assessment.sentences,
        "trials": [trial._asdict() for trial in assessment.trials],
        "confusions": [confusion._asdict() for confusion in assessment.confusions],
    }
    with open_output("-") as stream:
        stream.write(
            (f"{json.dumps(entry)}\n" if as_json else assessment.format_report(confusions)).encode()
        )
