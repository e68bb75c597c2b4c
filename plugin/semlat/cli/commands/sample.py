import itertools
from typing import Annotated

from typer import Option

from semlat.cli.options import Encoding, GrammarFileOptions


def sample_sentences(
    grammar_file: GrammarFileOptions,
    count: Annotated[int, Option("-n", "--count", min=1, help="How many sentences.")] = 10,
    seed: int = 0,
    encoding: Encoding = "utf-8",
) -> None:
    """Write random sentences of a grammar, as likely as its weights make them.

    \b
    semlat sample --grammar g.gram -n 1000 | semlat parse --grammar g.gram --perplexity >/dev/null
    """
    from semlat.cli.factories.grammars import build_grammar
    from semlat.files import open_output
    from semlat.grammar.language import Language

    grammar = build_grammar(grammar_file, encoding)
    sentences = Language(grammar).sample_sentences(seed)
    if grammar.floor:
        from semlat.search.parser import Parser

        sentences = filter(Parser(grammar).find_best_parse, sentences)
    with open_output("-") as stream:
        stream.writelines(
            f"{' '.join(words)}\n".encode() for words in itertools.islice(sentences, count)
        )
