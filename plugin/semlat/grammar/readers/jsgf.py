"""The JSpeech Grammar Format 1.0. As in PocketSphinx, the header and name may be left out."""

import re
from pathlib import Path

from semlat.files import find_existing_file
from semlat.grammar.builtins import split_spoken_words
from semlat.grammar.model import Expansion
from semlat.grammar.readers.documents import Document, Reference
from semlat.grammar.readers.expansions import ExpansionReader

_HEADER = re.compile(r"#JSGF[^;\n]*;")
_LOCALE = re.compile(r"\s((?!utf)[a-z]{2,3}(?:[-_][A-Za-z]{2,4})*)\s*;")
_GRAMMAR = re.compile(r"grammar\s+([^\s;]+)")
_IMPORT = re.compile(r"import\s*<([^\s<>]+)\.([^\s<>.]+)>")
_PUBLIC = re.compile(r"public\b")
_RULE_NAME = re.compile(r"<([^\s<>]+)>")
_TOKEN = re.compile(r"""(?:[^\s;=|*+<>()\[\]{}"/]|(?<=\w)/(?=\w))+""")
_QUOTED = re.compile(r'"((?:\\.|[^\\"])*)"')
_TAG = re.compile(r"\{((?:\\[\s\S]|[^\\}])*)\}")
_RULE_IN_A_TAG = re.compile(r";\s*\n\s*(public\s*)?<[^\s<>]+>\s*=")
_ESCAPE = re.compile(r'\\([\\"{}])')


class JsgfReader(ExpansionReader):
    def __init__(self, text: str, document: Document) -> None:
        super().__init__(text, document)
        self._name = document.path.stem
        self._imports: list[tuple[str, str]] = []
        self._references: dict[str, Expansion] = {}

    def read(self) -> None:
        scanner = self.scanner
        if (header := scanner.match(_HEADER)) and (locale := _LOCALE.search(header[0])):
            self.document.language = locale[1]
        while not scanner.is_finished:
            if declaration := scanner.match(_GRAMMAR):
                self._name = declaration[1]
                scanner.expect(";")
            elif imported := scanner.match(_IMPORT):
                self._imports.append((imported[1], imported[2]))
                scanner.expect(";")
            else:
                is_public = bool(scanner.match(_PUBLIC))
                location = scanner.get_location()
                name = scanner.require(_RULE_NAME, "a rule such as `public <name> = ...;`")
                if name[1] in ("NULL", "VOID"):
                    raise scanner.make_error(f"<{name[1]}> cannot be redefined", name.start())
                scanner.expect("=")
                self.document.define_rule(name[1], self.read_choices(";"), is_public, location)

    def read_atom(self) -> Expansion:
        scanner = self.scanner
        if token := scanner.match(_TOKEN):
            return split_spoken_words(token[0]) or (token[0],)
        if quoted := scanner.match(_QUOTED):
            text = _ESCAPE.sub(r"\1", quoted[1])
            return split_spoken_words(text) or tuple(text.split())
        if scanner.is_at("="):
            raise scanner.make_error("a `;` is missing before this rule")
        location = scanner.get_location()
        name = scanner.require(_RULE_NAME, "a word, a <rule> or a bracket")[1]
        if name in ("NULL", "VOID"):
            return () if name == "NULL" else self.document.add_group([])
        if name.startswith("builtin:"):
            return self.document.add_builtin(name, location)
        if reference := self._references.get(name):
            return reference
        grammar, _, rule = name.rpartition(".")
        is_local = _is_short_for(grammar, self._name)
        if is_local:
            sources = [
                source
                for source, imported_rule in self._imports
                if imported_rule in (rule, "*") and not grammar
            ]
        else:
            sources = [source for source, _ in self._imports if _is_short_for(grammar, source)]
            sources = sources or [grammar]
        files = [*map(self._find_file, dict.fromkeys(sources))]
        self._references[name] = self.document.add_reference(
            name, Reference(location, rule, files, is_local)
        )
        return self._references[name]

    def read_operator(self, expansion: Expansion) -> Expansion | None:
        scanner = self.scanner
        if scanner.is_at(("*", "+")):
            location = scanner.get_location()
            min_count = int(scanner.is_at("+"))
            scanner.expect("*+"[min_count])
            return self.document.add_repeat(expansion, min_count, None, location)
        if tag := scanner.match(_TAG):
            if _RULE_IN_A_TAG.search(tag[1]):
                raise scanner.make_error("this tag's `}` is missing", tag.start())
            return self.document.add_tag(expansion, _ESCAPE.sub(r"\1", tag[1]))
        return None

    def _find_file(self, grammar: str) -> Path:
        """`com.acme.polite` may be a path from the package's root, or a file beside this one."""
        directory = self.document.path.parent
        parts = grammar.split(".")
        root = directory.joinpath(*[".."] * self._name.count("."))
        stems = (
            directory / parts[-1],
            directory / grammar,
            directory.joinpath(*parts),
            root.joinpath(*parts),
        )
        files = [Path(f"{stem}{suffix}") for stem in stems[::-1] for suffix in (".jsgf", ".gram")]
        return next(filter(None, map(find_existing_file, files)), files[-1])


def _is_short_for(qualifier: str, grammar: str) -> bool:
    return qualifier in ("", grammar, grammar.rpartition(".")[2])
