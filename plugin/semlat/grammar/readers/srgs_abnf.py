"""SRGS in its ABNF form."""

import re

from semlat.grammar.model import Expansion
from semlat.grammar.readers.documents import Document
from semlat.grammar.readers.expansions import ExpansionReader
from semlat.grammar.readers.srgs import SPECIAL_RULES, SrgsBuilder

_HEADER = re.compile(r"#ABNF 1\.0(?: [\w.:-]+)?;(?=[ \t]*\n)")
_KEYWORD = re.compile(r"(language|mode|root|tag-format|base|lexicon|meta|http-equiv)(?![\w-])")
_REPEATABLE = ("lexicon", "meta", "http-equiv")
_SCOPE = re.compile(r"(public|private)\b")
_RULE = re.compile(r"\$([^\s;=|()\[\]{}<>!$/*+?\"]+)")
_URI = re.compile(r"<([^<>\n]*)>(?:\s*~\s*<([^<>\n]*)>)?")
_RULE_BY_URI = re.compile(rf"\${_URI.pattern}")
_STRING = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_TOKEN = re.compile(r"""[^\s;=|()\[\]{}<>!$/*+?"#]+""")
_QUOTED = re.compile(r'"([^"]*)"')
_TAG = re.compile(r"\{!\{([\s\S]*?)\}!\}|\{([^}]*)\}")
_REPEAT = re.compile(r"<([^<>/]*)(?:/([^/]*)/\s*)?>")
_LANGUAGE = re.compile(r"!\s*[A-Za-z][\w-]*")


class AbnfReader(ExpansionReader):
    def __init__(self, text: str, document: Document) -> None:
        super().__init__(text, document)
        self._srgs = SrgsBuilder(document)

    def read(self) -> None:
        scanner = self.scanner
        if scanner.offset > 0:
            raise scanner.make_error("nothing may come before the #ABNF header", 0)
        scanner.require(_HEADER, "`#ABNF 1.0;` or `#ABNF 1.0 ENCODING;` on a line of its own")
        self._read_declarations()
        while not scanner.is_finished:
            scope = scanner.match(_SCOPE)
            location = scanner.get_location()
            name = scanner.require(_RULE, "a declaration, or a rule such as `$name = ...;`")[1]
            self._srgs.begin_rule(name, location)
            scanner.expect("=")
            self.document.define_rule(
                name, self.read_choices(";"), bool(scope and scope[1] == "public"), location
            )
        self._srgs.tags.finish()

    def _read_declarations(self) -> None:
        scanner = self.scanner
        srgs = self._srgs
        declared = set()
        while match := scanner.match(_KEYWORD) or scanner.match(_TAG):
            keyword = match[1] if match.re is _KEYWORD else "meta tag"
            if keyword in declared and not keyword.startswith(_REPEATABLE):
                raise scanner.make_error(f"{keyword} is declared twice", match.start())
            declared.add(keyword)
            if keyword == "language":
                self.document.language = scanner.require(_TOKEN, "a language such as en-US")[0]
            elif keyword == "mode":
                self.document.mode = scanner.require(_TOKEN, "voice or dtmf")[0]
            elif keyword == "root":
                location = scanner.get_location()
                self.document.root = scanner.require(_RULE, "a $rule")[1], location
            elif keyword in ("meta", "http-equiv"):
                name = self._read_string()
                scanner.expect("is")
                content = self._read_string()
                srgs.meta_base = content if (keyword, name) == ("meta", "base") else srgs.meta_base
            elif keyword == "meta tag":
                location = scanner.get_location(match.start())
                srgs.tags.add_header_tag(match[match.lastindex or 0], location)
            else:
                uri = scanner.require(_URI, "a <URI>")[1]
                srgs.base = uri if keyword == "base" else srgs.base
                srgs.tags.tag_format = uri if keyword == "tag-format" else srgs.tags.tag_format
            scanner.expect(";")
        srgs.check_declarations(scanner.get_location())

    def _read_string(self) -> str:
        match = self.scanner.require(_STRING, "a quoted string")
        return match[match.lastindex or 0]

    def read_atom(self) -> Expansion:
        scanner = self.scanner
        srgs = self._srgs
        location = scanner.get_location()
        if token := scanner.match(_TOKEN) or scanner.match(_QUOTED):
            return srgs.parse_tokens(token[token.lastindex or 0], location)
        if external := scanner.match(_RULE_BY_URI):
            return srgs.add_reference(external[1], external[2], location)
        if scanner.is_at("{"):
            return ()  # a tag on nothing
        if scanner.is_at(("*", "+", "?")):
            raise scanner.make_error("ABNF reserves `*`, `+` and `?`; write <0->, <1-> or [...]")
        name = scanner.require(_RULE, "a word, a $rule or a bracket")[1]
        return (
            srgs.add_special_rule(name, location)
            if name in SPECIAL_RULES
            else srgs.add_reference(f"#{name}", None, location)
        )

    def read_operator(self, expansion: Expansion) -> Expansion | None:
        scanner = self.scanner
        begin = scanner.offset
        if repeat := scanner.match(_REPEAT):
            return self._srgs.add_repeat(
                expansion, repeat[1], repeat[2], scanner.get_location(begin)
            )
        if tag := scanner.match(_TAG):
            text = tag[tag.lastindex or 0]
            location = scanner.get_location(begin)
            if scanner.is_at("<"):  # the tag is an item of its own, and only it repeats
                with scanner.limit_nesting():
                    item = self._srgs.add_tag((), text, location)
                    return expansion + (self.read_operator(item) or ())
            return self._srgs.add_tag(expansion, text, location)
        if scanner.is_at("{"):
            raise scanner.make_error("this tag is never closed")
        return expansion if scanner.match(_LANGUAGE) else None
