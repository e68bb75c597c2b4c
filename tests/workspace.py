"""A directory with a small file for each path that the manual's commands use."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import soundfile

import semlat
from ctc_frames import LETTERS, build_text_frames
from semlat.cli.demo import DEMO_FOLDER

ROOT = Path(__file__).parent.parent
WORDS = ["the", "keeper", "lamp", "reef", "a", "b"]
UNIGRAMS = "".join(f"-1.0\t{word}\n" for word in ["<s>", "</s>", "<unk>", *WORDS])
ARPA = f"\\data\\\nngram 1={len(WORDS) + 3}\n\n\\1-grams:\n{UNIGRAMS}\n\\end\\\n"
LANG = {
    "words.txt": "".join(f"{word} {id}\n" for id, word in enumerate(["<eps>", *WORDS])),
    "tokens.txt": "".join(f"{token} {id}\n" for id, token in enumerate(LETTERS)),
}
TEXTS = {
    "commands.gram": "public <s> = the (keeper | lamp) {what} [reef];",
    "dialogue.fcfg": "S -> Yes | No\nYes -> 'the keeper'\nNo -> 'a reef'",
    "learned.fcfg": "S -> 'the' city\ncity -> 'keeper' | 'reef'",
    "sums.cfg": "S -> 'a' S 'b' | 'the'",
    "utt2target": "talk-01 Yes",
    "requests.txt": "the lamp\nthe keeper reef",
    "story.txt": "The keeper lit the lamp.",
    "orders.txt": "make me a large latte",
    "agenda.txt": "Lighthouses",
    "travel.txt": "fly to [rome](city)\nfly to [paris](city) on day 2",
    "weather.jsonl": json.dumps({"text": "will it rain in [rome](city)", "intent": "Weather"}),
    "names.txt": "Kwikstream\nMary-Lou",
    "talk.srt": "1\n00:00:01,000 --> 00:00:03,500\nIt runs on quick stream, mostly.",
    "call.json": json.dumps({"segments": [{"start": 0, "end": 2, "text": " Ask Mary Lou."}]}),
    "cities.txt": "Oslo",
    "lists.jsonl": json.dumps({"id": "u", "hypotheses": [{"text": "a lamp"}, {"text": "a lamb"}]}),
    "deutsch.jsonl": json.dumps({"term": "Lampe", "definition": "macht Licht"}),
    "3gram.arpa": ARPA,
    "tokens.txt": LANG["tokens.txt"],
    "lexicon.txt": "the DH AH\nlamp L AE M P",
    "data/text": "noise the lamp",
    "decoded-phones.txt": "noise DH AH L AE M",
    "sim/phonemes": "u DH AH K IY P ER",
    **{
        f"data/lang_{unit}/{name}": text
        for unit in ("bpe_500", "phone")
        for name, text in LANG.items()
    },
}


def populate_workspace(directory):
    def prepare_path(name):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        return directory / name

    for name, text in TEXTS.items():
        prepare_path(name).write_text(f"{text}\n")
    for name in ("4gram.arpa.gz", "de.arpa.gz"):
        prepare_path(name).write_bytes(gzip.compress(ARPA.encode()))
    shutil.copytree(ROOT / "egs", directory / "egs", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "egs/coffee/coffee.fcfg", directory)

    for name in ("lattices", "dev", "test"):
        shutil.copytree(DEMO_FOLDER, directory / name)
    for name in ("text", "hyp.txt", "first-pass.txt", "data/dev/text", "data/test/text"):
        shutil.copy(DEMO_FOLDER / "text", prepare_path(name))
    prepare_path("first-pass.txt").write_text(
        prepare_path("text").read_text().replace("keeper", "kipper")
    )
    for name in ("utt2doc", "data/dev/utt2spk", "data/test/utt2spk"):
        shutil.copy(DEMO_FOLDER / "utt2doc", prepare_path(name))
    lattices = list(
        semlat.Rescorer(semantic=False, beam=4).score(semlat.read_lattices(DEMO_FOLDER))
    )
    semlat.write_lattices(lattices, directory / "exp/lattices/batch-0.pt", "k2")
    semlat.write_lattices(lattices, directory / "lat.1.gz", "kaldi")
    for name in ("exp/tri3/decode/lat.1.gz", "exp/tri3/decode_dev/lat.1.gz"):
        shutil.copy(directory / "lat.1.gz", prepare_path(name))
    for name in ("words.txt", "graph/words.txt"):
        shutil.copy(directory / "lat.1.gz.words.txt", prepare_path(name))

    np.save(prepare_path("scores/u.npy"), build_text_frames("the lamp"))
    noise = np.random.default_rng(0).normal(0, 0.05, 8000)
    for name in (
        "talk.mp3",
        "command.wav",
        "orders/noise.wav",
        "audio/noise.wav",
    ):
        soundfile.write(prepare_path(name), noise, 16_000)
    for index, pitch in enumerate([300, 900] * 3):
        tone = np.sin(np.arange(2400) * pitch / 1000) + noise[:2400] / 10
        for name in ("digits", "calls"):
            soundfile.write(prepare_path(f"{name}/{index}.wav"), np.pad(tone / 2, 1600), 8000)
    prepare_path("digits/text").write_text(
        "".join(f"{index} {('one', 'two')[index % 2]}\n" for index in range(6))
    )
