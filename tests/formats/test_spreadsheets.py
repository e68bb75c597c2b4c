import pytest

from semlat import InputError
from semlat.formats.spreadsheets import read_table

HEADINGS = {"phrase": ("name",), "value": ("code",)}
EXPECTED = [("Lee, Ann", "17"), ("Bob", "23"), ("Cy", "4")]
BODY = '"Lee, Ann",17\nBob,23\nCy,4\n'


def read_pairs(path):
    table = read_table(path, HEADINGS)
    indexes = [table.require_column(field) for field in HEADINGS]
    return [tuple(row.get_cell(index) for index in indexes) for row in table.rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", BODY),
        ("t.csv", f"```csv\n{BODY}Total,44\n```\n"),
        ("t.CSV", "Lee, Ann;17\nBob;23\nCy;4\n"),
        ("t.csv", 'sep=;\n"Lee, Ann"; 17\nBob; 23\nCy; 4\n'),
        ("t.tsv", '"Lee, Ann"\t"17"\n"Bob"\t"23"\n"Cy"\t"4"\n'),
        ("t.txt", "Lee, Ann\t17\n\tBob\t\t23\nCy\t4\t\n"),
        ("t.txt", '"Lee, Ann","17"\n"Bob","23"\n"Cy","4"\n'),
        ("t.txt", f"name,code\n{BODY}"),
        ("t.csv", f'# exported, "today\nStaff,\n,\n{BODY},\n,\n'),
        ("t.csv", f"Staff\nName ,CODE\n\n{BODY}"),
        ("t.csv", f"Exported,today\n\nName,Code\n{BODY}"),
        ("t.csv", '1,"Lee, Ann",17\n2,Bob,23\n3,Cy,4\n'),
        ("t.csv", '#,Code,Team,Name\n1,17,a,"Lee, Ann"\n2,23,,Bob\n3,4,b,Cy\n'),
        ("t.csv", ',name,value\n0,"Lee, Ann",17\n1,Bob,23\n2,Cy,4\n'),
        ("t.csv", ',,\n,"Lee, Ann",17,\n,Bob,23,\n,Cy,4,\n'),
    ],
)
def test_read_table_gives_same_rows_for_each_layout(write_file, name, text):
    assert read_pairs(write_file(name, text)) == EXPECTED


def test_read_table_numbers_rows_by_first_line(write_file):
    table = read_table(write_file("t.csv", 'name,code\n\n"a\n# b",x\nc,y\n'), HEADINGS)
    assert table.header.line == 1
    assert table.rows == [(3, ["a\n# b", "x"]), (5, ["c", "y"])]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.txt", "name\nhammers, large\n", [("name", ""), ("hammers, large", "")]),
        ("t.txt", "name\tN\nage\tA\n", [("name", "N"), ("age", "A")]),
        ("t.csv", "age,A\nname,N\n", [("age", "A"), ("name", "N")]),
        ("t.tsv", '"a" b\tx\nc\ty\n', [('"a" b', "x"), ("c", "y")]),
        ("t.csv", "value,phrase\n1,one\n2,two\n", [("one", "1"), ("two", "2")]),
        ("t.csv", "a,1\nb,2\nTotal,7\n", [("a", "1"), ("b", "2"), ("Total", "7")]),
        ("t.csv", "", []),
    ],
)
def test_read_table_keeps_data_that_resembles_layout(write_file, name, text, expected):
    assert read_pairs(write_file(name, text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"Wer,Nummer\n{BODY}", "line 1: .*data or a header"),
        (f"Staff,\n{BODY}", "line 1: .*data or a title"),
        (f"Who,What\nname,code\n{BODY}", "line 2: .*looks like a header"),
        (f"Name,Team\n{BODY}", "line 1: .*no value column"),
        ('a,b\nc,"d\ne,f\n', "line 2: a quoted cell"),
    ],
)
def test_read_table_reports_ambiguous_line(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_pairs(write_file("t.csv", text))
