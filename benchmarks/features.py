"""Every feature, through every interface that has it, on a small and a large input."""

import shlex
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import BENCHMARK_DIRECTORY, measure_command


class Feature(NamedTuple):
    name: str
    large_input: str
    command: str
    baseline: tuple[str, str] | None = None
    """Its description, and its command for the large input."""
    has_k2: bool = False


PROSE = "rescore lattices --documents utt2doc"
ORDERS = "rescore orders --no-semantic --grammar coffee.fcfg"
ARCHIVE = "convert lat.ark --words lat.ark.words.txt -o out/written.x --format"
PHONEMES = "recognise orders/phonemes --grammar coffee.fcfg"
SCALE = "--acoustic-scale=0.1"
PYTHON = shlex.quote(sys.executable)
PEERS = shlex.quote(str(BENCHMARK_DIRECTORY / "peers"))

NGRAM = ("`ngram`", f"semlat {PROSE} --no-semantic")
MEANING = ("`meaning`", f"semlat {PROSE}")
NO_GRAMMAR = ("no grammar", "semlat rescore orders --no-semantic")
COPY = ("Kaldi's binary copy", "lattice-copy ark:lat.ark ark:out/copy")
TEXT_COPY = ("Kaldi's text copy", "lattice-copy ark:lat.ark ark,t:out/copy")
NO_LM = "semlat decode {}-scores --tokens tokens.txt --lm none --no-semantic"

FEATURES = [
    Feature("ngram", "211 lattices", f"{PROSE} --no-semantic", ("converting them", "semlat convert lattices -o out/x.ark"), True),
    Feature("meaning", "211 lattices", PROSE, NGRAM, True),
    Feature("lists", "2,939 five-best lists", "rescore lists/nbest.jsonl", ("no meaning", "semlat rescore lists/nbest.jsonl --no-semantic")),
    Feature("related", "211 lattices", f"{PROSE} --related", MEANING),
    Feature("activity", "211 lattices", f"{PROSE} --activity", MEANING, True),
    Feature("activity-search", "211 lattices", f"{PROSE} --activity-search two-way", MEANING, True),
    Feature("neural", "10 lattices", "rescore few --documents utt2doc --neural-lm distilbert/distilgpt2", ("no neural LM", "semlat rescore few --documents utt2doc")),
    Feature("grammar", "300 lattices", ORDERS, NO_GRAMMAR, True),
    Feature("target", "300 lattices", f"{ORDERS} --target 'Order[size=large]'", NO_GRAMMAR, True),
    Feature("soft", "211 lattices", f"{PROSE} --no-semantic --grammar coffee.fcfg --soft", NGRAM, True),
    Feature("nbest", "211 lattices", f"{ARCHIVE} nbest", ("Kaldi", f"lattice-determinize-pruned {SCALE} ark:lat.ark ark:- | lattice-to-nbest {SCALE} --n=20 ark:- ark:out/x"), True),
    Feature("confidence", "211 lattices", f"{ARCHIVE} jsonl", ("Kaldi", f"lattice-mbr-decode {SCALE} ark:lat.ark ark:out/x ark:out/y ark:out/z"), True),
    Feature("to-kaldi", "211 lattices", f"{ARCHIVE} kaldi", COPY),
    Feature("to-kaldi-text", "211 lattices", f"{ARCHIVE} kaldi-text", TEXT_COPY),
    Feature("to-slf", "211 lattices", f"{ARCHIVE} slf", TEXT_COPY),
    Feature("to-openfst", "211 lattices", f"{ARCHIVE} openfst", ("Kaldi", "lattice-to-fst --rm-eps=false ark:lat.ark ark,t:out/x")),
    Feature("to-k2", "211 lattices", f"{ARCHIVE} k2", COPY),
    Feature("tune", "211 lattices", "tune lattices --documents utt2doc --ref text", MEANING),
    Feature("report", "211 lattices", "report lattices --documents utt2doc --ref text -o out/x.html", MEANING),
    Feature("score", "211 utterances", "score text decoder.hyp", ("Kaldi", "compute-wer ark:text ark:decoder.hyp")),
    Feature("dictionary", "20,000 entries", "dictionary glossary.tsv -o out/x.npz"),
    Feature("parse", "2,000 sentences", "parse commands.txt --grammar commandtalk.cfg --encoding latin-1"),
    Feature("sample", "2,000 sentences", "sample --grammar coffee.fcfg -n $(wc -l < commands.txt)"),
    Feature("train", "300 sentences", "train orders.txt --grammar coffee.fcfg", ("one parse of each", "semlat parse orders.txt --grammar coffee.fcfg")),
    Feature("learn", "11,784 examples", "learn examples/*"),
    Feature("compile", "20,000 names", "compile names.txt --lang lang -o out/HLG.pt"),
    Feature("simulate", "211 sentences", "simulate prose.txt -o out/simulated"),
    Feature("channel", "300 utterances", "channel orders/text orders/phonemes"),
    Feature("recognise", "300 utterances", PHONEMES, ("the chart parser", f"semlat {PHONEMES} --search chart")),
    Feature("delve", "300 utterances", f"{PHONEMES} --search delve", ("the chart parser", f"semlat {PHONEMES} --search chart")),
    Feature("assess", "300 sentences", "assess --grammar coffee.fcfg --error-rates 20% -n $(wc -l < orders.txt)"),
    Feature("open-scores", "50 utterances", "decode prose-scores --tokens tokens.txt", ("no LM or meaning", NO_LM.format("prose"))),
    Feature("order-scores", "50 utterances", "decode order-scores --tokens tokens.txt --grammar coffee.fcfg", ("no grammar or LM", NO_LM.format("order"))),
    Feature("learn-hmm", "1,200 recordings", "learn digits -o out/x.npz"),
    Feature("hmm", "1,200 recordings", "decode digits --model digits.npz"),
    Feature("open-audio", "8 recordings", "decode prose-audio", ("PocketSphinx alone", f"{PYTHON} {PEERS}/pocketsphinx_peer.py prose-audio/*")),
    Feature("order-audio", "8 recordings", "decode order-audio --grammar coffee.fcfg", ("PocketSphinx alone", f"{PYTHON} {PEERS}/pocketsphinx_peer.py order-audio/*")),
]  # fmt: skip


def report_features(work_directory: Path, k2_python: str | None, only: Collection[str]) -> None:
    print("| Feature | Large input | Command: small | Large | Baseline | Python | k2 |")
    print("|---|---|---|---|---|---|---|")
    baselines: dict[str, str] = {}
    for name, large_input, command, baseline, has_k2 in FEATURES:
        if only and name not in only:
            continue
        for size in ("small", "large"):
            (work_directory / size / "out").mkdir(exist_ok=True)
        _, small, large = (
            measure_command(f"semlat {command} > /dev/null", work_directory / size)
            for size in ("small", "small", "large")  # the first may have caches to fill
        )
        if baseline and baseline[1] not in baselines:
            baselines[baseline[1]] = _measure_baseline(*baseline, work_directory / "large")
        cells = (
            name,
            large_input,
            f"{small.seconds:.2f} s",
            large,
            baseline and baselines[baseline[1]],
            _measure_job(PYTHON, "python_jobs", name, work_directory),
            has_k2
            and k2_python
            and _measure_job(shlex.quote(k2_python), "k2_jobs", name, work_directory),
        )
        print("|", " | ".join(str(cell or "") for cell in cells), "|", flush=True)


def _measure_baseline(name: str, command: str, directory: Path) -> str:
    if name.startswith("Kaldi") and not shutil.which("lattice-copy"):
        return "Kaldi is not on PATH"
    return f"{name}: {measure_command(f'{command} > /dev/null', directory).seconds:.2f} s"


def _measure_job(python: str, module: str, name: str, work_directory: Path) -> str:
    cost = measure_command(f"{python} -m benchmarks.job {module} {name}", work_directory)
    if not cost.output:
        return ""
    first, small, large = map(float, cost.output.split())
    return f"{first:.1f} s, {1e3 * small:,.1f} ms, {large:.2f} s, {cost.megabytes} MB"
