// Everything from a run reaches the page as a text node or through `createSvg`, never as markup.
"use strict";

const ROWS_PER_PAGE = 100;
const MIN_DISPLAYED_VALUE = 0.005;
const MINUS = "\u2212";
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

const getElement = (id) => document.getElementById(id);

/** `selector` is a tag and any classes, as in "td.number". Children that are null or false are left out. */
function createNode(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat()) if (child || child === 0) node.append(child);
  return node;
}

function applyStyle(node, style) {
  Object.assign(node.style, style);
  return node;
}

/** Build an SVG element from nested [tag, attributes, ...content] arrays. */
function createSvg([tag, attributes, ...content]) {
  const node = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of content) node.append(Array.isArray(child) ? createSvg(child) : child);
  return node;
}

/** A drawing shrinks down to 75% of its width, and scrolls beyond that. */
const renderFigure = (drawing) => createNode("div.wide", applyStyle(createSvg(drawing), { minWidth: `${0.75 * drawing[1].width}px` }));

const formatFixed = (value, digits = 2) => (value === null ? "" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, "").replace("-", MINUS));
const formatSigned = (value, digits = 2) => (value >= 0.5 / 10 ** digits ? "+" : "") + formatFixed(value, digits);
const formatCompact = (value) => String(Number(value.toPrecision(3))).replace("-", MINUS);
const normalizeText = (text) => text.normalize("NFC").toLowerCase();
const joinWithSpaces = (nodes) => nodes.flatMap((node) => [node, " "]);
const renderWords = (words) => joinWithSpaces(words.map((word) => createNode("span.word", word)));

// The data

const index = JSON.parse(getElement("index").textContent);
const rows = index.rows.map((values, position) => {
  const row = { position };
  index.fields.forEach((field, column) => (row[field] = values[column]));
  row.change = row.after === null ? null : row.after - row.before;
  return row;
});

let cachedBlock = {};

async function decodeBlock(blockIndex) {
  // The list renders during loading. A block is complete once the next one exists.
  while (document.readyState === "loading" && !getElement(`block-${blockIndex + 1}`)) {
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  const bytes = Uint8Array.from(atob(getElement(`block-${blockIndex}`).textContent), (value) => value.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function loadDetail(row) {
  const blockIndex = Math.floor(row.position / index.utterancesPerBlock);
  if (cachedBlock.blockIndex !== blockIndex) cachedBlock = { blockIndex, details: decodeBlock(blockIndex) };
  return (await cachedBlock.details)[row.position % index.utterancesPerBlock];
}

// One utterance

const renderSection = (name, title, ...content) => createNode(`section.${name}`, title && createNode("h3", title), ...content);

function renderAlignment(words) {
  const names = Object.keys(words);
  const columns = words.after.map((_, position) => {
    const cells = names.map((name) => words[name][position]);
    const differs = cells.some(([, isWrong]) => isWrong);
    const classNames = words.reference
      ? cells.map(([, isWrong], row) => (isWrong ? "hurt" : row && differs && cells[row][0] ? "helped" : ""))
      : differs ? ["beaten", "chosen"] : [];
    const nodes = cells.map(([word], row) => createNode(classNames[row] ? `mark.${classNames[row]}` : "span", word || (classNames[row] && "*")));
    return createNode(differs ? "div.column" : "div.column.agreed", nodes);
  });
  const labels = createNode("div.column", names.map((name) => createNode("span", name)));
  return renderSection("words", "", createNode("div.alignment", labels, createNode("div", columns)));
}

const COMPARISON_TEXTS = {
  before: (margin) => `The new words beat the old by ${formatFixed(margin)} nats.`,
  dropped: (margin) => `The old words were not among those that path scorers saw. In the lattice the new lead by ${formatFixed(margin)} nats.`,
  forbidden: (margin) => `The grammar's best sentence was accepted in place of the old words, and scores ${formatFixed(Math.abs(margin))} nats ${margin < 0 ? "below" : "above"} them.`,
  "runner-up": (margin) => `The closest rival, marked in the lattice, lost by ${formatFixed(margin)} nats.`,
  recogniser: (margin) => `The recogniser's own words were in the grammar. By its scores their closest rival, marked in the lattice, lost by ${formatFixed(margin)} nats.`,
};

function renderDecision({ contest, margin, shares }) {
  const hasDifference = ({ difference }) => Math.abs(difference) >= MIN_DISPLAYED_VALUE;
  const largest = Math.max(...shares.map(({ share }) => Math.abs(share)), Math.abs(margin), MIN_DISPLAYED_VALUE);
  const renderBar = (share) => {
    const width = (48 * Math.abs(share)) / largest;
    const style = { width: `${width}%`, marginLeft: `${share < 0 ? 50 - width : 50}%` };
    return createNode("td.bar", applyStyle(createNode(share < 0 ? "div.beaten" : "div.chosen"), style));
  };
  const renderContribution = ({ column, weight, difference, share }) => createNode(weight ? "tr" : "tr.muted",
    createNode("td", column), createNode("td.number", formatCompact(weight)), createNode("td.number", formatSigned(difference)),
    createNode("td.number", formatSigned(share)), renderBar(share),
    createNode("td.number.muted", contest !== "forbidden" && formatCompact(weight - margin / difference)));
  const [competitorLabel, outputLabel] = ["runner-up", "recogniser"].includes(contest) ? ["rival", "chosen"] : ["old", "new"];
  const axisLabels = createNode("div.ends", createNode("span.beaten", `\u2190 ${competitorLabel} words`), createNode("span.chosen", `${outputLabel} words \u2192`));
  const tieHeading = createNode("th.number", contest !== "forbidden" && "Ties at");
  tieHeading.title = "The weight at which the two would tie, if all else stayed the same";
  const equalColumns = shares.filter((share) => !hasDifference(share)).map(({ column }) => column);
  return renderSection("decision", "The decision",
    createNode("p", COMPARISON_TEXTS[contest](margin)),
    createNode("div.wide", createNode("table.breakdown",
      createNode("thead", createNode("tr", createNode("th", "Source"),
        ["Weight", "\u00d7 Difference", "= Share"].map((name) => createNode("th.number", name)), createNode("th", axisLabels), tieHeading)),
      createNode("tbody", shares.filter(hasDifference).sort((a, b) => b.share - a.share).map(renderContribution)),
      createNode("tfoot", createNode("tr", createNode("td", "margin"), createNode("td"), createNode("td"),
        createNode("td.number", formatSigned(margin)), renderBar(margin), createNode("td"))))),
    equalColumns.length > 0 && createNode("p.note", `The same for both, so no weight would matter: ${equalColumns.join(", ")}.`));
}

function renderEvidence({ witnesses, rest, count, places, preceding, replacement }) {
  if (replacement) return createNode("li", replacement);
  if (witnesses) {
    const lines = witnesses.map(({ word, share, primitives }) => createNode("li", createNode("b", word), ` ${formatSigned(share)} `,
      primitives.length > 0 && createNode("span.muted", `shares ${primitives.join(", ")}`)));
    return Math.abs(rest) < MIN_DISPLAYED_VALUE ? lines : [...lines, createNode("li.muted", `${lines.length ? "other" : "many"} words ${formatSigned(rest)}`)];
  }
  if (places?.length) {
    const locations = places.map((id) => id ?? "the context").join(", ");
    return createNode("li", `heard ${formatFixed(count, 1)} times: `, createNode("span.muted", locations));
  }
  if (places) return createNode("li.muted", count < MIN_DISPLAYED_VALUE ? "not heard elsewhere" : "faintly heard elsewhere");
  return preceding?.length > 0 && createNode("li", createNode("span.muted", "after "), preceding.join(" "));
}

function renderChanges(changes) {
  const renderReason = (reason) => createNode("div.reason",
    createNode("span.muted", reason.column), createNode("span.number", formatSigned(reason.score)), createNode("ul", renderEvidence(reason)));
  const renderSide = (kind, words) => createNode(`div.${kind}`,
    words.length ? words.flatMap(({ word, reasons }) => [createNode("h4", word), ...reasons.map(renderReason)]) : createNode("h4", "(no word)"));
  return renderSection("changes", "What each word was given, and by which context words",
    changes.map(({ before, after }) => createNode("div.change", renderSide("beaten", before), renderSide("chosen", after))),
    createNode("p.note", "After \u201cshares\u201d come the rarest primitives that both definitions have. ",
      "Only activity counts those; topic and association go by the entries in which words meet."));
}

function renderMeter({ confidence, threshold, verdict }) {
  return createNode(`div.meter.${verdict}`, applyStyle(createNode("div"), { width: `${100 * confidence}%` }),
    threshold !== null && applyStyle(createNode("span"), { left: `${100 * threshold}%` }));
}

function describeConfidence({ confidence, threshold, reason }) {
  if (threshold === null) return `The grammar's best had a confidence of ${formatFixed(confidence)}.`;
  if (reason.startsWith("no ")) return "No sentence of the grammar was found in what was heard.";
  return `Its confidence was ${formatFixed(confidence)}, and it needed ${formatFixed(threshold)}. Reason: ${reason}.`;
}

function describeDifferences({ differences }) {
  const quoteText = (text) => (text ? `“${text}”` : "nothing");
  return differences.map(({ hypothesis, sentence, kind, confidence }) =>
    createNode("p.difference", `The recogniser has ${quoteText(hypothesis)} where the sentence has ${quoteText(sentence)}: ${kind}, confidence ${formatFixed(confidence)}.`));
}

function renderRejection(command, hypothesis) {
  const { fitting, expected, more_expected, may_end, is_exact, unknown } = command.misfit;
  const words = hypothesis.map((word, position) =>
    createNode(`span.${position < fitting ? "accepted" : "muted"}.${unknown.includes(word) ? "unknown" : ""}`, word));
  const isSentence = may_end && fitting === hypothesis.length && fitting > 0;
  if (!isSentence) words.splice(fitting, 0, createNode("span.stop"));
  const description = isSentence ? "These words are a sentence of the grammar, but it was not sure enough of them."
    : !hypothesis.length ? "No words were heard, and silence is never a command."
    : fitting === hypothesis.length ? "The words end before the sentence does."
    : `${fitting ? `It fits the first ${fitting} of ${hypothesis.length} words, but cannot go on` : "No sentence begins"} with \u201c${hypothesis[fitting]}\u201d.`;
  return renderSection("rejection", "Where the grammar stopped fitting",
    createNode("p.sentence", joinWithSpaces(words)),
    createNode("p", description),
    !isSentence && createNode("p.expected", createNode("span.muted", "Expected there: "), renderWords(expected),
      more_expected > 0 && `and ${more_expected.toLocaleString("en")} more `,
      may_end && fitting > 0 && (expected.length ? "or the end" : "the end")),
    unknown.length > 0 && createNode("p", createNode("span.muted", "Not in the grammar at all: "), renderWords(unknown)),
    !is_exact && createNode("p.note", "This ignores features, which may have ruled the words out earlier."),
    command.closest && createNode("p", createNode("span.muted", "Closest sentence: "), createNode("span.sentence.closest", command.closest)),
    ...describeDifferences(command),
    createNode("p", describeConfidence(command)),
    renderMeter(command));
}

function renderMeaning(command) {
  const { verdict, confidence, slots, meaning, tree } = command;
  const renderSlot = ({ name, value, text, start, end, confidence }) => createNode("tr",
    createNode("td", name), createNode("td", createNode("span.word", value)), createNode("td", text),
    createNode("td.number", start !== null && `${formatFixed(start)} to ${formatFixed(end)}`), createNode("td.number", formatFixed(confidence ?? null)));
  return renderSection("meaning", "Parse and meaning",
    createNode("p", verdict === "accepted" ? `A sentence of the grammar, with a confidence of ${formatFixed(confidence)}.`
      : meaning ? "Parts of it are sentences of the grammar." : "No part of it is a sentence of the grammar."),
    tree && renderFigure(tree),
    slots.length > 0 && createNode("div.wide", createNode("table.breakdown",
      createNode("thead", createNode("tr", ["Slot", "Value", "Words"].map((name) => createNode("th", name)),
        ["Seconds", "Confidence"].map((name) => createNode("th.number", name)))),
      createNode("tbody", slots.map(renderSlot)))),
    meaning && createNode("details", createNode("summary", "The meaning as JSON"), createNode("pre", meaning)));
}

function renderDetail(row, { words, decision, changes, command, lattice }) {
  const hypothesis = words.after.map(([word]) => word).filter(Boolean);
  const errors = row.change ? `: ${row.before} \u2192 ${row.after} errors` : "";
  return [
    createNode("h2", createNode("span", row.id), createNode(`span.tag.${row.outcome}`, row.outcome + errors),
      row.verdict && row.verdict !== "favoured" && createNode(`span.tag.${row.verdict}`, row.verdict)),
    renderAlignment(words),
    command && (command.misfit ? renderRejection(command, hypothesis) : renderMeaning(command)),
    decision && renderDecision(decision),
    renderSection("lattice", "The lattice", renderFigure(lattice),
      createNode("p.note", "The chosen words are on the main line. A number is how many nats below the lattice's best a branch scores.")),
    changes.some(({ before, after }) => [...before, ...after].some(({ reasons }) => reasons.length)) && renderChanges(changes),
  ].filter(Boolean);
}

// The list

const view = { filter: "", query: [], key: null, direction: 1, visibleRows: rows, page: 0, selectedRow: null };
const collator = new Intl.Collator("en", { numeric: true });
const [hasReferences, hasGrammar] = ["change", "confidence"].map((key) => document.querySelector(`[data-key=${key}]`));
const formatLink = (row) => `#${encodeURIComponent(row.id.toWellFormed())}`;

function isMatch(row) {
  if (view.filter && row.outcome !== view.filter && row.verdict !== view.filter) return false;
  return view.query.every((term) =>
    (row.searchText ??= normalizeText([row.id, row.leader, row.text, row.other_words].join(" "))).includes(term));
}

/** Null values sort last in both directions. */
function compareRows({ [view.key]: a }, { [view.key]: b }) {
  if (a === null || b === null) return (a === null) - (b === null);
  return view.direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

function renderRow(row) {
  const link = createNode("a", createNode("bdi", row.id));
  link.href = formatLink(row);
  link.tabIndex = row === view.selectedRow ? 0 : -1;
  const node = createNode("tr",
    createNode("td", link, createNode(row.edits ? "small" : "small.muted",
      row.verdict === "rejected" && createNode("span.rejected", "rejected "), row.edits || row.text || "(no words)")),
    hasReferences && createNode("td.number", row.after),
    hasReferences && createNode(`td.number.${row.outcome}`, row.outcome !== "unchanged" && formatSigned(row.change, 0)),
    createNode("td.number", formatFixed(hasGrammar ? row.confidence : row.margin)),
    createNode("td.muted", row.leader));
  if (row === view.selectedRow) node.setAttribute("aria-current", "true");
  node.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    selectRow(row, "pushState");
  });
  return node;
}

function showPage() {
  const first = view.page * ROWS_PER_PAGE;
  const page = view.visibleRows.slice(first, first + ROWS_PER_PAGE);
  const hadFocus = getElement("rows").contains(document.activeElement);
  getElement("rows").replaceChildren(...page.map(renderRow));
  const link = document.querySelector("[aria-current] a") ?? document.querySelector("#rows a");
  if (link) link.tabIndex = 0;
  if (hadFocus) link?.focus({ preventScroll: true });
  const [from, to, total] = [first + 1, first + page.length, view.visibleRows.length].map((value) => value.toLocaleString("en"));
  getElement("range").textContent = page.length ? `${from} to ${to} of ${total}` : "Nothing matches";
  getElement("previous").disabled = first === 0;
  getElement("next").disabled = first + page.length === view.visibleRows.length;
}

function goToPage(page) {
  view.page = page;
  showPage();
  getElement("list").scrollTop = 0;
}

function refreshList() {
  view.visibleRows = rows.filter(isMatch);
  if (view.key) view.visibleRows.sort(compareRows);
  for (const button of getElement("filters").children) button.ariaPressed = button.dataset.filter === view.filter;
  goToPage(0);
}

/** `historyMethod` is "pushState", "replaceState", or undefined to leave the URL unchanged. */
async function selectRow(row, historyMethod) {
  view.selectedRow = row;
  if (historyMethod) history[historyMethod](null, "", formatLink(row));
  view.page = Math.floor(view.visibleRows.indexOf(row) / ROWS_PER_PAGE);
  showPage();
  document.querySelector("[aria-current]").scrollIntoView({ block: "nearest" });
  const nodes = await loadDetail(row).then(
    (detail) => renderDetail(row, detail),
    () => [createNode("p.warning", "The details cannot be read. The file may have been cut short.")]);
  if (view.selectedRow !== row) return;
  getElement("detail").replaceChildren(...nodes);
  getElement("detail").scrollTop = 0;
}

function moveSelection(offset) {
  const position = view.visibleRows.indexOf(view.selectedRow);
  const isOnPage = Math.floor(position / ROWS_PER_PAGE) === view.page;
  const row = view.visibleRows[isOnPage ? position + offset : view.page * ROWS_PER_PAGE];
  if (row) selectRow(row, "replaceState");
}

function followLink() {
  const linked = location.hash && rows.find((row) => formatLink(row) === location.hash || `#${row.id}` === location.hash);
  const row = linked || (rows.find(({ outcome }) => outcome !== "unchanged") ?? rows[0]);
  if (!view.visibleRows.includes(row)) {
    Object.assign(view, { filter: "", query: [] });
    getElement("search").value = "";
    refreshList();
  }
  selectRow(row);
}

getElement("search").addEventListener("input", ({ target }) => {
  view.query = normalizeText(target.value).split(/\s+/).filter(Boolean);
  refreshList();
});
for (const button of getElement("filters").children) {
  button.addEventListener("click", () => {
    view.filter = button.dataset.filter;
    refreshList();
  });
}
const headings = document.querySelectorAll("[data-key]");
for (const heading of headings) {
  heading.addEventListener("click", () => {
    view.direction = view.key === heading.dataset.key ? -view.direction : 1;
    view.key = heading.dataset.key;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
    refreshList();
  });
}
getElement("previous").addEventListener("click", () => goToPage(view.page - 1));
getElement("next").addEventListener("click", () => goToPage(view.page + 1));
addEventListener("hashchange", followLink);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const selectNext = () => moveSelection(1);
  const selectPrevious = () => moveSelection(-1);
  const arrowKeys = getElement("detail").contains(event.target) ? {} : { ArrowDown: selectNext, ArrowUp: selectPrevious };
  const otherKeys = event.target === getElement("search") ? { Enter: selectNext } : { j: selectNext, k: selectPrevious, "/": () => getElement("search").select() };
  const action = { ...arrowKeys, ...otherKeys }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
followLink();
