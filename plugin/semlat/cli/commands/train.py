from typing import Annotated

from typer import Option

from semlat.cli.options import GrammarFileOptions, InputOptions, create_file_option


def train_grammar(
    inputs: InputOptions,
    grammar_file: GrammarFileOptions,
    output: Annotated[
        str, create_file_option("The grammar with its new weights, as .fcfg.", "-o", "--output")
    ] = "-",
    lattices: Annotated[
        bool, Option("--lattices", help="Inputs are lattices, not a sentence a line.")
    ] = False,
    iterations: Annotated[int, Option(min=1)] = 20,
    smoothing: Annotated[float, Option(min=0, max=1e9, help="Added to each rule's count.")] = 0.1,
) -> None:
    """Learn a grammar's rule probabilities from sentences or lattices.

    \b
    semlat train requests.txt --grammar commands.gram -o commands.fcfg
    """
    from semlat.cli.factories.grammars import build_grammar
    from semlat.cli.factories.lattices import read_input_lattices
    from semlat.cli.job import FailureCounter
    from semlat.files import read_text
    from semlat.learning.grammar import training

    failures = FailureCounter()
    grammar = build_grammar(grammar_file, inputs.encoding)
    examples: list[training.Example] = []
    if lattices:
        examples += read_input_lattices(inputs, failures.record_failure)
    else:
        examples += [
            line
            for path in inputs.inputs
            for line in read_text(path, inputs.encoding).split("\n")
            if line.strip()
        ]
    training.train(grammar, examples, iterations, smoothing).save(output)
    failures.finish(len(examples))
