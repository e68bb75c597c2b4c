"""The lexicon that spells words in a model's tokens, for every kind of token table."""

from __future__ import annotations

import math
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from semlat.arrays import Floats
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, check_type
from semlat.files import PathLike
from semlat.formats.symbol_tables import list_pieces, read_sentencepiece
from semlat.formats.tables import read_lexicon
from semlat.formats.token_tables import read_blank_id, read_tokens
from semlat.grammar.model import ANY_WORD, HIDDEN, Category, Rule
from semlat.lattice.segmentation import has_unspaced_script
from semlat.lattice.symbols import SEPARATORS, normalize_word
from semlat.lattice.token_notation import (
    BLANK_NAMES,
    BYTE_TOKEN,
    Notation,
    Token,
    TokenKind,
    detect_notation,
    parse_token,
)
from semlat.tokens.folding import (
    HYPHEN,
    SPACE,
    EmissionFolder,
    fold_token,
    mark_boundaries,
    remove_punctuation,
)
from semlat.tokens.segmentation import TokenSequence, segment_text

_SILENT_KINDS = (TokenKind.BLANK, TokenKind.SILENCE, TokenKind.SPECIAL)
_WRITTEN_KINDS = (TokenKind.TEXT, TokenKind.PUNCTUATION, TokenKind.SEPARATOR)
_UNMARKED_STARTS = (Notation.CHARACTERS, Notation.SUBWORD_NMT)
_OPTIONAL_SPACE = Category(f"{HIDDEN}space")


def format_token_terminal(token: int) -> str:
    return f"<token{token}>"


def parse_token_terminal(terminal: str) -> int:
    return int(terminal[len("<token") : -1])


class Speller:
    """Spells words in a model's tokens, and joins tokens into words.

    Tokens that differ only in case or punctuation fold alike, and one of them represents the rest.
    `spell` and `build_rules` use representatives, so they match the output of `fold_emissions`.

    Args:
        tokens: The names of the model's outputs, in order: characters, word pieces or bytes, in
            any `Notation`.
        lexicon: Each word's pronunciations, if the tokens are phones.
        blank: The blank's id. By default it is the token with a name such as `<blk>`, `<eps>` or
            `<pad>`. If there is none, it is one more output after `tokens`, as in NeMo.

    Attributes:
        tokens: The names of all outputs, including the blank.
        entries: The bytes, kind and word boundaries of each output.
        separator: The id that follows each word in a model of characters, or None.
        has_pieces: Whether the tokens are word pieces.

    Raises:
        InputError: If `tokens` is empty, or `blank` is not in [0, len(tokens)].
    """

    def __init__(
        self,
        tokens: Sequence[str],
        lexicon: Mapping[str, Iterable[Sequence[str]]] | None = None,
        *,
        blank: int | None = None,
    ) -> None:
        if not len(tokens):
            raise InputError("the token table is empty")
        self.blank = _find_blank(tokens) if blank is None else blank
        if not 0 <= self.blank <= len(tokens):
            raise InputError(f"the blank's id must be in [0, {len(tokens)}], got {blank}")
        self.tokens = [*tokens[: self.blank], *(tokens[self.blank :] or BLANK_NAMES[:1])]
        self._lexicon: dict[str, list[Sequence[str]]] = {}
        for word, pronunciations in (lexicon or {}).items():
            self._lexicon.setdefault(normalize_word(word), []).extend(pronunciations)
        self._sentencepiece: Any = None
        self.notation = Notation.WORDS if lexicon else detect_notation(self.tokens)
        self.has_pieces = self.notation not in (Notation.CHARACTERS, Notation.WORDS)
        self.entries = self._parse_phones() if lexicon else self._parse_tokens()
        self.entries[self.blank] = Token(b"", TokenKind.BLANK)
        self._index_tokens()

    @classmethod
    def read(
        cls,
        tokens: PathLike,
        lexicon: PathLike | None = None,
        encoding: str = DEFAULT_ENCODING,
        *,
        blank: int | None = None,
    ) -> Speller:
        """Read `tokens.txt`, `vocab.json`, `tokenizer.json` or a sentencepiece `.model`.

        Raises:
            InputError: If `tokens` or `lexicon` is malformed.
        """
        try:
            pronunciations = read_lexicon(lexicon, encoding) if lexicon else None
            if Path(tokens).suffix.lower() != ".model":
                blank = read_blank_id(tokens) if blank is None else blank
                return cls(read_tokens(tokens, encoding), pronunciations, blank=blank)
            model = read_sentencepiece(tokens)
            pieces = list_pieces(model)
            if blank is None and not {"<blk>", "<blank>"} & set(pieces):
                blank = len(pieces)  # sentencepiece's own <pad> is not the blank
            speller = cls(pieces, pronunciations, blank=blank)
        except InputError as error:
            raise error.add_location(tokens) from None
        speller._sentencepiece = model
        return speller

    @classmethod
    def from_tokenizer(cls, tokenizer: Any) -> Speller:
        """Return the speller for a transformers tokenizer, with its added tokens."""
        return cls(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))))

    @property
    def has_lexicon(self) -> bool:
        return bool(self._lexicon)

    def get_pronunciations(self, word: str) -> list[tuple[str, ...]]:
        """Return the lexicon's phone sequences for a case-folded word; none if it is unlisted."""
        return [tuple(phones) for phones in self._lexicon.get(word, ())]

    def fold_emissions(self, logprobs: Floats) -> Floats:
        """Remove case and punctuation from one whole utterance's emissions.

        Tokens that fold alike are summed in their representative's column. Punctuation, silence
        and control tokens are added to the blank, and half of a mark that may part two words to
        the space. A mark before a digit is kept.

        Args:
            logprobs: Log probabilities, by frame and token. There may be no frames.

        Returns:
            A new array of the same shape, whose emptied columns hold `MIN_LOG_PROBABILITY`.
        """
        return self._emission_folder(logprobs)

    def spell(self, word: str) -> list[TokenSequence]:
        """Return the likely token sequences of a word, as representatives; none if it has none."""
        word = normalize_word(word)
        if self._lexicon:
            return self._look_up_pronunciations(word)
        spellings = []
        for form in self.list_written_forms(word):
            spellings += self._spell_form(form)
            if spellings and not HYPHEN.search(word):
                break
        return list(dict.fromkeys(spellings))

    def list_encodings(self, word: str) -> list[TokenSequence]:
        """Return the likely token sequences of a word in emissions that are not folded.

        They are in the word's own case if the model can write that, and the shortest is first.
        """
        for form in () if self._lexicon else (word, word.lower(), word.upper()):
            spellings = self._segment_exactly(form)
            # An upper-case model with byte fallback can spell lower case, but never emits it.
            if spellings and self._ascii_byte_ids.isdisjoint(spellings[0]):
                return spellings
        return self.spell(word)

    def build_rules(
        self, words: Iterable[str], free_token_cost: float
    ) -> tuple[list[Rule], list[str]]:
        """Return grammar rules that define each word in tokens, and the words with no spelling.

        `free_token_cost` is in nats for each token of `ANY_WORD`.
        """
        rules = []
        oov_words = []
        for word in words:
            if word == ANY_WORD:
                rules += self._build_free_word_rules(math.exp(-free_token_cost))
            elif spellings := self.spell(word):
                rules += [self._build_word_rule(word, spelling) for spelling in spellings]
            else:
                oov_words.append(word)
        if self._space is not None and any(_OPTIONAL_SPACE in rule.rhs for rule in rules):
            rules.append(Rule(_OPTIONAL_SPACE, (), 1.0))
            rules.append(Rule(_OPTIONAL_SPACE, (format_token_terminal(self._space),), 1.0))
        return rules, oov_words

    def starts_word(self, token: int, previous: int) -> bool:
        """Whether a word boundary lies between the ids `previous` and `token`."""
        entry = self.entries[token]
        is_attached = entry.kind is TokenKind.PUNCTUATION and previous != self._space
        return entry.starts_word or (self.entries[previous].ends_word and not is_attached)

    def join(self, tokens: Iterable[int]) -> str:
        """Return one word's text, given its ids. Phones are joined by underscores."""
        texts = [text for token in tokens if (text := self.entries[token].text)]
        return (b"_" if self._lexicon else b"").join(texts).decode(errors="replace")

    def _parse_tokens(self) -> list[Token]:
        return [parse_token(name, self.notation) for name in self.tokens]

    def _parse_phones(self) -> list[Token]:
        """Phones keep their case and punctuation. Silence and separators may come anywhere."""
        used_phones = {x for word in self._lexicon.values() for phones in word for x in phones}
        entries = []
        for name, entry in zip(self.tokens, self._parse_tokens(), strict=True):
            if name in SEPARATORS and name not in used_phones:
                entry = Token(b"", TokenKind.SILENCE)
            elif entry.kind in _WRITTEN_KINDS or (
                entry.kind is TokenKind.SPECIAL and name in used_phones
            ):
                entry = Token(name.encode(), TokenKind.TEXT, starts_word=True)
            entries.append(entry)
        return entries

    def _index_tokens(self) -> None:
        """Choose the representatives, and index tokens by their exact and their folded text."""
        entries = self.entries
        self._ids_by_name = {name: id for id, name in enumerate(self.tokens)}
        written_ids = [id for id, entry in enumerate(entries) if entry.kind in _WRITTEN_KINDS]
        byte_ids = {id for id in written_ids if BYTE_TOKEN.fullmatch(self.tokens[id])}
        self._ascii_byte_ids = {id for id in byte_ids if entries[id].text.isalpha()}
        exact = {id: mark_boundaries(entries[id], entries[id].text) for id in written_ids}
        folded = exact if self._lexicon else {id: fold_token(entries[id]) for id in written_ids}
        self._exact_ids: dict[bytes, int] = {}
        self._folded_ids: dict[bytes, int] = {}
        self._representatives = list(range(len(entries)))
        self._is_cased = bool(byte_ids)
        for id in sorted(written_ids, key=lambda id: (id in byte_ids, exact[id] != folded[id])):
            self._exact_ids.setdefault(exact[id], id)
            if entries[id].kind is TokenKind.PUNCTUATION:  # spelt only before a digit
                self._folded_ids.setdefault(exact[id], id)
            elif not self._lexicon:
                self._representatives[id] = self._folded_ids.setdefault(folded[id], id)
                self._is_cased |= exact[self._representatives[id]] != exact[id]
        self._has_punctuation = any(entry.kind is TokenKind.PUNCTUATION for entry in entries)
        unspaced_count = sum(entry.is_unspaced for entry in entries)
        self._may_omit_space = self.notation is Notation.GPT2_BYTES or unspaced_count > 0
        # A character model of such a script has no reliable word boundaries, even in Latin text.
        ignores_spaces = not self.has_pieces and 2 * unspaced_count > len(written_ids)
        self._space = None if ignores_spaces else self._folded_ids.get(SPACE)
        self.separator = None if self.has_pieces else self._space

    @cached_property
    def _word_initial_ids(self) -> dict[int, int]:
        """For each representative that starts no word, the one with a space before its text."""
        ids = self._folded_ids if self._may_omit_space else {}
        return {id: ids[SPACE + text] for text, id in ids.items() if SPACE + text in ids}

    @cached_property
    def _emission_folder(self) -> EmissionFolder:
        targets = [self._list_folding_targets(id) for id in range(len(self.tokens))]
        return EmissionFolder(
            self.entries, targets, self._word_initial_ids, self.blank, self.separator
        )

    def _list_folding_targets(self, id: int) -> list[int]:
        entry = self.entries[id]
        if entry.kind is TokenKind.PUNCTUATION:
            may_part_words = entry.starts_word or HYPHEN.search(entry.text.decode())
            has_space = may_part_words and self._space is not None
            return [self.blank, self._folded_ids[SPACE]] if has_space else [self.blank]
        if entry.kind in _SILENT_KINDS or (
            entry.kind is TokenKind.SEPARATOR and self._space is None
        ):
            return [self.blank]
        return [self._representatives[id]]

    def _look_up_pronunciations(self, word: str) -> list[TokenSequence]:
        spellings = []
        for phones in self._lexicon.get(word, ()):
            if set(phones) <= self._ids_by_name.keys():
                ids = map(self._ids_by_name.__getitem__, phones)
                spellings.append(tuple(x for x in ids if self.entries[x].kind not in _SILENT_KINDS))
        return spellings

    @staticmethod
    def list_written_forms(word: str) -> list[str]:
        """A hyphen is a space or nothing. Sharp s and accents are decomposed as a last resort."""
        forms = [" ".join(remove_punctuation(HYPHEN.sub(gap, word)).split()) for gap in (" ", "")]
        forms += [forms[0].casefold(), unicodedata.normalize("NFD", forms[0])]
        return [form for form in dict.fromkeys(forms) if form]

    def _spell_form(self, form: str) -> list[TokenSequence]:
        text = self._add_boundaries(form)
        spellings = segment_text(text, self._folded_ids)
        cased_forms = [form, form.title(), form.capitalize(), form.upper()]
        if not (self._is_cased or self._sentencepiece):
            cased_forms = [form]
        for cased_form in dict.fromkeys(cased_forms):
            if len(cased_forms) > 1 and normalize_word(cased_form) == form:
                spellings += map(self._fold_spelling, self._segment_exactly(cased_form))
            if self._may_omit_space and text.startswith(SPACE):
                spellings += self._spell_without_space(cased_form)
        return spellings

    def _spell_without_space(self, form: str) -> list[TokenSequence]:
        """Spell a word whose leading space the model omits, and `fold_emissions` restores."""
        ids = self._exact_ids if self._is_cased else self._folded_ids
        spellings = []
        for first, *rest in map(self._fold_spelling, segment_text(form.encode(), ids)):
            if first in self._word_initial_ids or self.notation is Notation.GPT2_BYTES:
                spellings.append((self._word_initial_ids.get(first, first), *rest))
        return spellings

    def _segment_exactly(self, form: str) -> list[TokenSequence]:
        """Segment `form` in its own case, by the sentencepiece model if there is one."""
        if self._sentencepiece and self.notation is Notation.SENTENCEPIECE:
            ids = tuple(self._sentencepiece.encode(form))
            return [ids] if ids and self._sentencepiece.unk_id() not in ids else []
        return segment_text(self._add_boundaries(form), self._exact_ids)

    def _fold_spelling(self, spelling: TokenSequence) -> TokenSequence:
        ids = [self._representatives[id] for id in spelling]
        if len(ids) > 1 and ids[0] == spelling[1]:  # "Ll": see EmissionFolder._is_significant
            ids[0] = spelling[0]
        return tuple(ids)

    def _add_boundaries(self, form: str) -> bytes:
        """Encode `form` with the space that this notation puts before or after a word."""
        if self.notation is Notation.CHARACTERS and self.separator is None:
            return form.replace(" ", "").encode()
        if self.notation is Notation.WORDS and SPACE + form.encode() not in self._folded_ids:
            form = " ".join(form.replace(" ", ""))  # letters without a separator
        if self.notation in _UNMARKED_STARTS:
            return form.encode() + SPACE * (not has_unspaced_script(form[-1:]))
        return SPACE * (not has_unspaced_script(form[:1])) + form.encode()

    def _build_word_rule(self, word: str, spelling: TokenSequence) -> Rule:
        """Allow an extra space where punctuation leaves one, or a script does not fix them."""
        groups = [[id] for id in spelling] if has_unspaced_script(word) else [[*spelling]]
        has_optional_space = self._space is not None and (
            self._has_punctuation or has_unspaced_script(word)
        )
        space = [_OPTIONAL_SPACE] * has_optional_space
        rhs: list[Category | str] = []
        for group in groups:
            terminals = map(format_token_terminal, group)
            rhs += [*space, *terminals] if self.has_pieces else [*terminals, *space]
        return Rule(Category(word), tuple(rhs), 1.0)

    def _build_free_word_rules(self, weight: float) -> list[Rule]:
        """Define `ANY_WORD` as any tokens that lie between two word boundaries."""
        word = Category(ANY_WORD)
        prefix = Category(f"{HIDDEN}tokens")
        rules = []
        if self.notation is not Notation.SUBWORD_NMT:
            ending = () if self.separator is None else (format_token_terminal(self.separator),)
            rules.append(Rule(word, (prefix, *ending), 1.0))
        marks_starts = not self._lexicon and self.notation not in _UNMARKED_STARTS
        optional_space = () if self.separator is None else (_OPTIONAL_SPACE,)
        for id, entry in enumerate(self.entries):
            is_representative = entry.kind is TokenKind.TEXT and self._representatives[id] == id
            is_emitted = is_representative or entry.kind is TokenKind.PUNCTUATION
            if not (is_emitted or (id == self._space and self.has_pieces)):
                continue
            lhs = prefix
            rhs: tuple[Category | str, ...] = (format_token_terminal(id),)
            if entry.ends_word and not marks_starts:
                lhs = word
                rhs += optional_space
            if entry.starts_word or not marks_starts:
                rules.append(Rule(lhs, rhs, weight))
            if not (entry.starts_word and marks_starts):
                rules.append(Rule(lhs, (prefix, *rhs), weight))
        return rules


def _find_blank(tokens: Sequence[str]) -> int:
    lower_names = [name.lower() for name in tokens]
    return next((lower_names.index(x) for x in BLANK_NAMES if x in lower_names), len(tokens))


def resolve_speller(speller: Speller | PathLike) -> Speller:
    """Read `speller` if it is a path. Raises a TypeError if it is neither that nor a Speller."""
    check_type(speller, Speller | str | os.PathLike, "speller")
    return speller if isinstance(speller, Speller) else Speller.read(speller)
