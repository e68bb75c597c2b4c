import json

import pytest

from semlat import InputError, read_examples
from semlat.learning.grammar.examples import Unit

EXPECTED = [
    Unit("fly", ("Fly", "to", Unit("city", ("New", "York")), "please")),
    Unit("fly", ("book", "a", "flight")),
    Unit("no", ("never",)),
]
ROWS = [("Fly to [New York](city), please", "fly"), ("book a flight", "fly"), ("never", "no")]
RASA = """version: "3.1"
nlu:
- intent: fly
  examples: |
    - Fly to [New York]ANNOTATION, please
    - book a flight
- lookup: city
  examples: |
    - oslo
- intent: no
  examples:
  - text: |
      never
"""


def format_rows(template, header=""):
    return header + "".join(template.format(*row, index + 1) for index, row in enumerate(ROWS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", format_rows('"{0}",{1}\r\n', "\ufefftext,intent\r\n")),
        ("a.csv", format_rows('{1},"{0}"\n', "Label,Utterance\n")),
        (
            "a.csv",
            format_rows('{2},"{0}",{1},ok\n', "Our examples,,,\n#,Sentence,Category,Notes\n"),
        ),
        ("a.csv", format_rows("{0};{1}\n")),
        ("a.csv", format_rows('"{0}",{1}\n')),
        ("a.csv", format_rows('{1},"{0}"\n')),
        ("a.tsv", format_rows("{0}\t{1}\n")),
        ("a.tsv", format_rows("{1}\t{0}\n")),
        ("a.txt", format_rows("{0}\t{1}\n")),
        ("a.txt", format_rows("{1}\t{0}\n", "intent\ttext\n")),
        ("a.txt", format_rows('"{0}",{1}\n', "text,label\n")),
        ("a.jsonl", format_rows('{{"text": "{0}", "label": "{1}"}}\n')),
        ("a.jsonl", format_rows('{{"sentence": "{0}", "label": {2}, "label_text": "{1}"}}\n')),
        ("nlu.yml", RASA.replace("ANNOTATION", "(city)")),
        ("nlu.yml", RASA.replace("ANNOTATION", "(city:NYC)")),
        ("nlu", RASA.replace("ANNOTATION", '{"entity": "city", "value": "NYC"}')),
        ("nlu.yaml", RASA.replace("ANNOTATION", '[{"entity": "city"}, {"entity": "state"}]')),
    ],
)
def test_read_examples_gives_the_same_units_in_every_format(write_file, name, content):
    assert read_examples(write_file(name, content)) == EXPECTED


def test_read_examples_uses_stem_for_table_without_intents(write_file):
    assert read_examples(write_file("no.csv", "text\nnever\n")) == EXPECTED[2:]


def test_read_examples_keeps_label_zero(write_file):
    assert read_examples(write_file("a.jsonl", '{"text": "go", "label": 0}'))[0].tag == "0"


def test_read_examples_reads_label_list_as_spans(write_file):
    line = json.dumps({"text": "to oslo", "label": [[3, 7, "city"]]})
    assert read_examples(write_file("a.jsonl", line))[0].spans == [Unit("city", ("oslo",))]


def test_read_examples_adds_rasa_role_to_tag(write_file, caplog):
    content = RASA.replace("ANNOTATION", '{"entity": "city", "role": "to"}')
    assert read_examples(write_file("nlu.yml", content))[0].spans[0].tag == "city_to"
    assert "city is not an intent" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "go up,move up\ngo down,move down\n", "either column"),
        ("a.csv", "go up, please,move\ngo down,move\n", "expected 2 cells"),
        ("a.csv", "text,intent\ngo up, please,move\n", "line 2: the row has 3 cells"),
        ("a.csv", "text,intent\ngo up,move\ngo down,\n", "line 3: the intent cell is empty"),
        ("a.csv", "text,purpose\ngo up,move\n", "no intent column"),
        ("a.csv", "text,intent\ngo [up,move\n", "line 2: this span is never closed"),
        ("a.txt", "go up\tmove\ngo down\n", "line 1: 'move' after the tab"),
        ("a.yml", "nlu:\n- intent: [\n", "line 3: not YAML"),
        ("a.yml", "stories: []\n", "under `nlu:`"),
        ("a.yml", RASA.replace("ANNOTATION", '{"role": "to"}'), 'no "entity"'),
    ],
)
def test_read_examples_names_the_cause_of_bad_input(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_examples(write_file(name, content))
