import ast

from semlat.evaluation.icefall import save_results

RESULTS = [("u2", ["A", "B", "C", "D"], ["A", "X", "D", "E"]), ("u1", ["IT'S"], ["IT'S"])]


def test_save_results_writes_three_files(tmp_path):
    perfect = [(id, said, said) for id, said, _ in RESULTS]
    assert save_results(tmp_path, "test", {"a": RESULTS, "b": perfect}) == {"a": 60.0, "b": 0.0}
    assert (tmp_path / "wer-summary-test.txt").read_text() == "settings\tWER\nb\t0.0\na\t60.0\n"
    recogs = (tmp_path / "recogs-test-a.txt").read_text().splitlines()
    assert recogs[0] == 'u1:\tref=["IT\'S"]'
    assert ast.literal_eval(recogs[3].removeprefix("u2:\thyp=")) == RESULTS[0][2]
    head, details, *counts, by_word = (tmp_path / "errs-test-a.txt").read_text().split("\n\n")
    assert head.splitlines()[:2] == [
        "%WER = 60.00",
        "Errors: 1 insertions, 1 deletions, 1 substitutions, over 5 reference words (3 correct)",
    ]
    assert details.splitlines()[1:] == ["u1:\tIT'S", "u2:\tA (B C->X) D (*->E)"]
    assert [len(each.splitlines()) for each in counts] == [2, 2, 2]
    assert counts[2] == "INSERTIONS: count hyp\n1   E"
    assert {"A   1 0 1 1", "B   0 1 1 0", "X   0 1 0 1"} < set(by_word.splitlines())


def test_score_writes_icefall_files(cli, write_file, tmp_path):
    cli(
        "score",
        write_file("text", "u A b\nv c\n"),
        write_file("hyp.txt", "u a x\n"),
        "--icefall",
        tmp_path / "log",
    )
    assert (tmp_path / "log/errs-text-hyp.txt").read_text().startswith("%WER = 66.67")
