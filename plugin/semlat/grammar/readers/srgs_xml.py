"""SRGS in its XML form."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from semlat.grammar.model import Expansion
from semlat.grammar.readers.documents import Choices, Document, Location, make_error
from semlat.grammar.readers.scanner import MAX_NESTING
from semlat.grammar.readers.srgs import SrgsBuilder, parse_number
from semlat.lattice.symbols import normalize_unicode

_SRGS = "http://www.w3.org/2001/06/grammar"
_XML = "http://www.w3.org/XML/1998/namespace"
_HEADER_ELEMENTS = ("meta", "metadata", "lexicon", "tag")
_ATTRIBUTES = ("repeat", "repeat-prob", "weight", "uri", "special", "type")
_MAX_NAMESPACE_LENGTH = 1000
_TOKEN = re.compile(r'"([^"]*)"|([^\s"]+)')


@dataclass
class _Element:
    namespace: str
    name: str
    attributes: dict[str, str]
    location: Location
    content: list[_Element | str] = field(default_factory=list)

    @property
    def children(self) -> list[_Element]:
        """The child elements in the SRGS namespace. The specification lets us ignore others."""
        return [
            child
            for child in self.content
            if isinstance(child, _Element) and child.namespace == _SRGS
        ]

    @property
    def text(self) -> str:
        return "".join(child for child in self.content if isinstance(child, str))


def _parse_xml(text: str) -> _Element:
    parser = expat.ParserCreate(namespace_separator=" ")
    open_elements = [_Element("", "", {}, (1, 1))]

    def get_location() -> Location:
        return parser.CurrentLineNumber, parser.CurrentColumnNumber + 1

    def start_element(qualified: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > MAX_NESTING:
            raise make_error(get_location(), f"elements are nested past the limit of {MAX_NESTING}")
        namespace, _, name = qualified.rpartition(" ")
        namespace = namespace or _SRGS  # hand-written grammars often omit xmlns
        element = _Element(namespace, name, attributes, get_location())
        open_elements[-1].content.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        raise make_error(get_location(), f"the entity {name} is refused: write its text out")

    def refuse_default(element: str, name: str, kind: str, default: str | None, *_: int) -> None:
        if default is not None:  # like an entity, it would be copied without limit
            raise make_error(get_location(), f"the default for {name} is refused: write it out")

    def check_namespace(prefix: str | None, uri: str | None) -> None:
        if len(uri or "") > _MAX_NAMESPACE_LENGTH:
            raise make_error(
                get_location(), f"a namespace is past the limit of {_MAX_NAMESPACE_LENGTH} letters"
            )

    parser.buffer_text = True
    parser.buffer_size = len(text.encode()) + 1  # so no text is split
    parser.StartElementHandler = start_element
    parser.CharacterDataHandler = lambda data: open_elements[-1].content.append(data)
    parser.AttlistDeclHandler = refuse_default
    parser.StartNamespaceDeclHandler = check_namespace
    parser.EndElementHandler = lambda name: open_elements.pop()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise make_error((error.lineno, error.offset + 1), expat.ErrorString(error.code)) from None
    return next(child for child in open_elements[0].content if isinstance(child, _Element))


class XmlReader:
    def __init__(self, text: str, document: Document) -> None:
        self._root = _parse_xml(normalize_unicode(text))
        self._document = document
        self._srgs = SrgsBuilder(document)

    def read(self) -> None:
        root = self._root
        document = self._document
        srgs = self._srgs
        if (root.namespace, root.name, root.attributes.get("version")) != (_SRGS, "grammar", "1.0"):
            raise make_error(root.location, f'expected <grammar version="1.0" xmlns="{_SRGS}">')
        document.mode = root.attributes.get("mode", "voice")
        document.language = root.attributes.get(f"{_XML} lang") or document.language
        if "root" in root.attributes:
            document.root = root.attributes["root"], root.location
        srgs.base = root.attributes.get(f"{_XML} base")
        srgs.tags.tag_format = root.attributes.get("tag-format", "")
        srgs.check_declarations(root.location)
        for element in root.children:
            if element.name == "rule":
                self._read_rule(element)
            elif element.name not in _HEADER_ELEMENTS:
                raise make_error(element.location, f"<{element.name}> cannot be in <grammar>")
            elif element.name == "tag":
                srgs.tags.add_header_tag(element.text, element.location)
            elif element.attributes.get("name") == "base":
                srgs.meta_base = element.attributes.get("content")
        srgs.tags.finish()

    def _read_rule(self, rule: _Element) -> None:
        name = rule.attributes.get("id", "")
        scope = rule.attributes.get("scope", "private")
        self._srgs.begin_rule(name, rule.location)
        if scope not in ("public", "private"):
            raise make_error(rule.location, f"the scope is public or private, not {scope}")
        if not rule.text.strip() and all(child.name == "example" for child in rule.children):
            raise make_error(rule.location, f"the rule {name} is empty")
        self._document.define_rule(
            name, [(self._read_sequence(rule), None)], scope == "public", rule.location
        )

    def _read_sequence(self, parent: _Element) -> Expansion:
        items: list[Expansion] = []
        for child in parent.content:
            if isinstance(child, str):
                if text := " ".join(quoted or bare for quoted, bare in _TOKEN.findall(child)):
                    items.append(self._srgs.parse_tokens(text, parent.location))
            elif child.namespace != _SRGS or child.name == "example":
                continue
            elif child.name == "tag":
                item = items.pop() if items else ()
                items.append(self._srgs.add_tag(item, child.text, child.location))
            else:
                items.append(self._read_element(child))
        return tuple(part for item in items for part in item)

    def _read_element(self, element: _Element) -> Expansion:
        srgs = self._srgs
        attributes = element.attributes
        location = element.location
        if unknown := [name for name in attributes if " " not in name and name not in _ATTRIBUTES]:
            raise make_error(location, f"<{element.name}> has no attribute {unknown[0]}")
        match element.name:
            case "token":
                return srgs.parse_tokens(element.text, location)
            case "one-of":
                return self._document.add_group(self._read_choices(element))
            case "item" if "repeat" in attributes:
                item = self._read_sequence(element)
                return srgs.add_repeat(
                    item, attributes["repeat"], attributes.get("repeat-prob"), location
                )
            case "item":
                return self._read_sequence(element)
            case "ruleref" if ("uri" in attributes) == ("special" in attributes):
                raise make_error(location, "<ruleref> needs either uri or special")
            case "ruleref" if "special" in attributes:
                return srgs.add_special_rule(attributes["special"], location)
            case "ruleref":
                return srgs.add_reference(attributes["uri"], attributes.get("type"), location)
        raise make_error(location, f"<{element.name}> cannot be in a rule")

    def _read_choices(self, one_of: _Element) -> Choices:
        items = one_of.children
        if not items or one_of.text.strip() or any(item.name != "item" for item in items):
            raise make_error(one_of.location, "<one-of> holds one or more <item>, and nothing else")
        weights = (
            parse_number(weight, item.location)
            if (weight := item.attributes.get("weight"))
            else None
            for item in items
        )
        return list(zip(map(self._read_element, items), weights, strict=True))
