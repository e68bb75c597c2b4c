"""Writing accounts as a self-contained HTML page.

The page has an index row per utterance. Details are stored in compressed blocks, and the browser
decompresses a block only when one of its utterances is opened.
"""

import base64
import gzip
import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from semlat.errors import InputError, SemlatError, filter_errors, raise_error
from semlat.evaluation.normalisation import DEFAULT_NORMALISER, Spelling, split_words
from semlat.evaluation.wer import Transcripts
from semlat.files import PathLike, open_output
from semlat.lattice.transcripts import find_differences
from semlat.report.account import Account
from semlat.report.alignment import align_transcripts
from semlat.report.summary import Summary, compute_summary

_UTTERANCES_PER_BLOCK = 100
_MAX_EDITS_PER_ROW = 3


class _Row(NamedTuple):
    id: str
    outcome: str
    verdict: str | None
    before: int | None
    after: int | None
    """`before` and `after` are error counts."""
    margin: float | None
    confidence: float | None
    leader: str | None
    edits: str
    text: str
    other_words: str
    """Searchable words that are not in `text`."""


def write_report(
    accounts: Iterable[Account | InputError],
    path: PathLike,
    references: Transcripts | None = None,
    documents: Mapping[str, str] | None = None,
    *,
    title: str = "",
    spelling: Spelling = DEFAULT_NORMALISER,
    present: bool = False,
) -> tuple[int, Summary | None]:
    """Write the HTML report of `accounts` to `path`.

    Args:
        accounts: The output of `Explainer.explain`, for any number of documents.
        path: The output file.
        references: The reference transcript of each utterance id.
        documents: The document of each utterance id. If there are five or more, the confidence
            interval resamples documents instead of utterances.
        title: Text for the page's title and header.
        spelling: The normaliser applied to words before they are compared.
        present: Skip references without an account, instead of counting them as deletions.

    Returns:
        The number of utterances, and their error rates (None without `references`).

    Raises:
        InputError: If `accounts` contains one.
        SemlatError: If `accounts` is empty, or has no id in common with `references`.
    """
    rows: list[_Row] = []
    before: dict[str, str] = {}
    after: dict[str, str] = {}

    def iterate_details() -> Iterator[dict[str, Any]]:
        for account in filter_errors(accounts, raise_error):
            reference = None
            if references is not None and (id := account["id"]) not in after:
                before[id] = " ".join(account["before"])
                after[id] = " ".join(account["after"])
                reference = split_words(references[id]) if id in references else None
            row, detail = _build_row_and_detail(account, reference, spelling)
            rows.append(row)
            yield detail

    with open_output(path) as stream:  # Opened first, to fail early on a bad path.
        blocks = list(_encode_blocks(iterate_details()))
        summary = None
        if not rows:
            raise SemlatError("there are no utterances to report on")
        if references is not None:
            summary = compute_summary(references, before, after, spelling, documents, present)
        for piece in _render_page(title, summary, rows, blocks):
            stream.write(piece.encode(errors="replace"))
    return len(rows), summary


def _build_row_and_detail(
    account: Account, reference: Sequence[str] | None, spelling: Spelling
) -> tuple[_Row, dict[str, Any]]:
    before = account["before"]
    after = account["after"]
    decision = account["decision"]
    command = account["command"]
    outcome = "unchanged" if before == after else "changed"
    old_errors = new_errors = None
    if reference is None:
        words = dict(zip(("before", "after"), align_transcripts([before, after]), strict=True))
    else:
        table = align_transcripts([reference, before, after], spelling)
        words = dict(zip(("reference", "before", "after"), table, strict=True))
        _, old_errors, new_errors = (sum(is_wrong for _, is_wrong in cells) for cells in table)
        if old_errors != new_errors:
            outcome = "helped" if new_errors < old_errors else "hurt"

    edits = [
        f"{' '.join(before[old_span]) or '*'} \u2192 {' '.join(after[new_span]) or '*'}"
        for old_span, new_span in find_differences(before, after)[:_MAX_EDITS_PER_ROW]
    ]
    meaning = _format_json(command["meaning"], indent=2) if command and command["meaning"] else ""
    other_words = {*(reference or ()), *before, *re.findall(r"\w+", meaning)} - set(after)
    row = _Row(
        id=account["id"],
        outcome=outcome,
        verdict=command["verdict"] if command else None,
        before=old_errors,
        after=new_errors,
        margin=decision["margin"] if decision else None,
        confidence=command["confidence"] if command else None,
        leader=account["leader"],
        edits=" \u00b7 ".join(edits),
        text=" ".join(after),
        other_words=" ".join(sorted(other_words)),
    )
    detail = {**account, "words": words}
    del detail["id"], detail["before"], detail["after"], detail["leader"]
    if command:  # Stored as text, because a browser would round large numbers and reorder keys
        slots = [{**slot, "value": _format_json(slot["value"])} for slot in command["slots"]]
        detail["command"] = {**command, "meaning": meaning, "slots": slots}
    return row, detail


def _format_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _round_floats(data: object) -> Any:
    """Round floats to five significant digits for compression, and replace inf and NaN by None."""

    def parse_rounded(text: str) -> float:
        return float(f"{float(text):.5g}")

    return json.loads(json.dumps(data), parse_float=parse_rounded, parse_constant=lambda _: None)


def _encode_blocks(details: Iterator[dict[str, Any]]) -> Iterator[str]:
    while block := list(itertools.islice(details, _UTTERANCES_PER_BLOCK)):
        text = json.dumps(_round_floats(block), separators=(",", ":"))
        yield base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _render_page(
    title: str, summary: Summary | None, rows: list[_Row], blocks: list[str]
) -> Iterator[str]:
    package = resources.files("semlat.report")
    template, style, script = (
        package.joinpath(f"page.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    counts = Counter(row.outcome for row in rows) + Counter(row.verdict or "" for row in rows)
    return environment.from_string(template).generate(
        title=title,
        summary=summary,
        total=len(rows),
        counts=counts,
        blocks=blocks,
        has_grammar=bool(counts["accepted"] or counts["rejected"]),
        index={
            "fields": _Row._fields,
            "rows": _round_floats(rows),
            "utterancesPerBlock": _UTTERANCES_PER_BLOCK,
        },
        style=style,
        style_digest=_compute_csp_hash(style),
        script=script,
        script_digest=_compute_csp_hash(script),
    )


def _compute_csp_hash(source: str) -> str:
    """Return the hash by which the Content Security Policy allows this style or script."""
    return base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
