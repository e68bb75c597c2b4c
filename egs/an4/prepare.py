"""The lang directory, the n-grams and the grammar, all from the training transcripts."""

import string
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece
from egs.an4.corpus import Utterance

import semlat
from semlat.files import open_output
from semlat.formats.arpa import write_arpa
from semlat.lm.estimation import estimate_ngrams

_SPELLED_ANSWER_PREFIXES = ("cen2", "cen4", "cen5")
"""The ids of first names, streets and cities."""


def train_pieces(sentences: Iterable[Sequence[str]], lang: Path, count: int = 96) -> None:
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map(" ".join, sentences),
        model_prefix=lang / "bpe",
        vocab_size=count,
        hard_vocab_limit=False,
        user_defined_symbols=["<blk>", "<sos/eos>"],
        unk_id=2,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )


def write_lang(
    words: Sequence[str], pieces: sentencepiece.SentencePieceProcessor, lang: Path
) -> None:
    tokens = [pieces.id_to_piece(id) for id in range(len(pieces))]
    for name, symbols in (("words", ["<eps>", *words, "#0", "<s>", "</s>"]), ("tokens", tokens)):
        lines = (f"{symbol} {id}\n" for id, symbol in enumerate(symbols))
        (lang / f"{name}.txt").write_text("".join(lines), "utf-8")
    lines = (f"{word} {' '.join(pieces.encode(word, out_type=str))}\n" for word in words)
    (lang / "lexicon.txt").write_text("".join(lines), "utf-8")


def prepare_lang(
    training: list[Utterance], work_directory: Path, bpe_model: Path | None
) -> sentencepiece.SentencePieceProcessor:
    sentences = [utterance.words for utterance in training]
    lang = work_directory / "lang"
    lang.mkdir(parents=True, exist_ok=True)
    bpe_model = bpe_model or lang / "bpe.model"
    if not bpe_model.exists():
        train_pieces(sentences, lang)
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(bpe_model))

    letters = " | ".join(f"'{letter}' After_{letter}" for letter in string.ascii_lowercase)
    names = [
        f"Name -> {letters}",
        *(f"After_{letter} -> | {letters}" for letter in string.ascii_lowercase),
    ]
    base_rules = Path(__file__).with_name("an4.fcfg").read_text()
    grammar_path = work_directory / "an4.fcfg"
    grammar_path.write_text(base_rules + "\n".join(names))
    name_counts = Counter(
        " ".join(utterance.words)
        for utterance in training
        if utterance.id[:4] in _SPELLED_ANSWER_PREFIXES
    )
    grammar = semlat.load_grammar(
        grammar_path, lists={"Known": [name for name in name_counts if name_counts[name] > 1]}
    )
    semlat.train(grammar, sentences, smoothing=0.3).save(grammar_path)

    words = sorted({word.upper() for word in grammar.vocabulary}.union(*sentences))
    write_lang(words, pieces, lang)
    for order in (1, 3):
        with open_output(work_directory / f"{order}.arpa") as stream:
            write_arpa(estimate_ngrams(sentences, order, words), stream)
    return pieces
