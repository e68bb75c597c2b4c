"""Inputs past each limit. Run as a program, it reads them all under a cap on memory."""
# ruff: noqa: E501

import gzip
import io
import json
import os
import pickle
import resource
import struct
import subprocess
import sys
import time
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

import semlat
from robustness.damage import build_zip
from robustness.samples import ABNF, ARPA, XML
from semlat import SemlatError, load_dictionary, load_grammar, load_lm, read_examples
from semlat.formats.audio import Recording
from semlat.formats.kaldi_binary import FST_MAGIC
from semlat.formats.scores import read_scores
from semlat.formats.symbol_tables import SymbolTable
from semlat.formats.torch_files import format_torch_file

MEMORY_CAP = 2 << 30
SLF = b"N=2 L=1\nI=0 t=0\nI=1 t=1\nJ=0 S=0 E=1 W=a l=-1\n"
DEEP = "[" * 100_000


def load_lattices(path):
    return list(semlat.read_lattices(path))


def convert_to_kaldi(path):
    semlat.write_lattices(load_lattices(path), "out.ark", "kaldi")


def count_samples(path):
    return sum(map(len, Recording("a", str(path)).read_blocks(16_000)))


def build_gzip_bomb(head=b"", filler=b"a"):
    """Members of a gzip file are joined, so a few megabytes stand for 4 GiB."""
    return lambda: gzip.compress(head) + gzip.compress(filler * ((1 << 22) // len(filler))) * 1024


def open_endless_pipe(head, line):
    """A pipe, which has no size to be refused by."""

    def make():
        code = f"import os\nos.write(1, {head!r})\nwhile 1: os.write(1, {line!r} * 65536)"
        pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([sys.executable, "-c", code], **pipe)

    return make


@cache
def build_zero_zip(name, method, claimed=None):
    data = bytearray(build_zip({name: bytes(1 << 25)}, method))
    if claimed:
        struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, claimed)
    return bytes(data)


def build_kaldi_header(states, *cells):
    names = b"\6\0\0\0vector\x10\0\0\0compactlattice44"
    header = struct.pack(f"<iiQqqq{len(cells)}i", 2, 0, 3, 0, states, 0, *cells)
    return b"u " + FST_MAGIC + names + header


def build_npy(*shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue() + bytes(64)


def build_torch_file(program):
    return build_zip({"a/data.pkl": b"\x80\2" + program + pickle.STOP})


def build_repeated_tensor():
    with zipfile.ZipFile(io.BytesIO(format_torch_file({"arcs": np.ones((7, 4), "i4")}))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for old, new in ((b"K\7K\4\x86", b"J\0\0\0\x07K\4\x86"), (b"K\4K\1\x86", b"K\0K\0\x86")):
        members["archive/data.pkl"] = members["archive/data.pkl"].replace(old, new)
    return build_zip(members)


def build_wav(channels=1, rate=16_000):
    format = struct.pack("<IHHIIHH", 16, 1, channels, rate, 0, 2, 16)
    return b"RIFF\xff\xff\xff\xffWAVEfmt " + format + b"data\xff\xff\xff\xff" + bytes(64)


def build_abnf(expansion):
    return f"{ABNF.partition(';')[0]};\nlanguage en; root $s; $s = {expansion};"


def add_doctype(declarations):
    return XML.replace("?>", f"?><!DOCTYPE g [{declarations}]>").replace(">c<", ">&e9;<")


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
SHARED = ", ".join(f"f{n}=({n})[a->({n + 1})]" for n in range(1000))
EXPANDS = "expands past the limit"
CASES = {
    "text.gz": (build_gzip_bomb(), semlat.read_transcripts, EXPANDS),
    "blank.gz": (build_gzip_bomb(filler=b"\n"), semlat.read_documents, EXPANDS),
    "words.txt.gz": (build_gzip_bomb(), SymbolTable.read, EXPANDS),
    "bpe.model": (build_gzip_bomb(), SymbolTable.read, EXPANDS),
    "glossary.gz": (build_gzip_bomb(), load_dictionary, EXPANDS),
    "examples.gz": (build_gzip_bomb(), read_examples, EXPANDS),
    "weights.gz": (build_gzip_bomb(b"{", b" "), semlat.Weights.load, EXPANDS),
    "channel.gz": (build_gzip_bomb(), semlat.load_channel, EXPANDS),
    "lexicon.gz": (build_gzip_bomb(), semlat.load_pronunciations, EXPANDS),
    "grammar.gz": (build_gzip_bomb(), load_grammar, EXPANDS),
    "arpa.gz": (build_gzip_bomb(ARPA[:60].encode()), load_lm, EXPANDS),
    "lm.bin.gz": (build_gzip_bomb(b"Trie Language Model"), load_lm, EXPANDS),
    "slf.gz": (build_gzip_bomb(SLF, b"\n"), load_lattices, EXPANDS),
    "nbest.gz": (build_gzip_bomb(b'{"id": "'), load_lattices, EXPANDS),
    "fst.gz": (build_gzip_bomb(filler=b"0 1 a a\n"), load_lattices, EXPANDS),
    "text.ark.gz": (build_gzip_bomb(b"u\n", b"0 1 a 1,1,\n"), load_lattices, EXPANDS),
    "ark.gz": (build_gzip_bomb(build_kaldi_header(1 << 60), b"\0"), load_lattices, EXPANDS),
    "pt.gz": (build_gzip_bomb(b"PK\3\4"), load_lattices, EXPANDS),
    "deflate.pt": (lambda: build_zero_zip("a/data.pkl", zipfile.ZIP_DEFLATED), load_lattices, EXPANDS),
    "lying.pt": (lambda: build_zero_zip("a/data.pkl", zipfile.ZIP_DEFLATED, 9), load_lattices, "damaged"),
    "lzma.npz": (lambda: build_zero_zip("words.npy", zipfile.ZIP_LZMA), load_dictionary, EXPANDS),
    "bzip2.npz": (lambda: build_zero_zip("words.npy", zipfile.ZIP_BZIP2, 9), load_dictionary, "method"),
    "endless text": (open_endless_pipe(b"", b"u word\n"), semlat.read_transcripts, "limit of 512 MiB"),
    "endless line": (open_endless_pipe(b'{"id": "', b"a"), load_lattices, "one line is over the limit"),
    "endless lattice": (open_endless_pipe(SLF, b"J=1 S=0\n"), load_lattices, "limit of 512 MiB"),
    "endless grammar": (open_endless_pipe(b"", b"phrase\n"), load_grammar, "limit of 128 MiB"),
    "zeros.fcfg": ("S -> L\n%list L /dev/zero", load_grammar, "not plain text"),
    "count.slf": (SLF.replace(b"N=2", b"N=99999999999"), load_lattices, "declares"),
    "time.slf": (SLF.replace(b"t=1", b"t=1e9"), convert_to_kaldi, "limit on frames"),
    "states.ark": (build_kaldi_header(1 << 60, 0, 0, 0, 0, 0), load_lattices, "truncated"),
    "arcs.ark": (build_kaldi_header(1, 0, 0, 0, 2**31 - 1, 0), load_lattices, "truncated"),
    "frames.ark": (build_kaldi_header(1, 0, 0, 2**31 - 1, 0, 0), load_lattices, "truncated"),
    "count.arpa": (ARPA.replace("2=3", "2=99999999999999"), load_lm, "declares"),
    "order.arpa": ("\\data\\\n" + "".join(f"\\{n}-grams:\n" for n in range(1, 9999)), load_lm, "limit"),
    "count.lm.bin": (b"Trie Language Model\1\xff\xff\xff\xff" + bytes(99), load_lm, "damaged"),
    "count.npy": (build_npy(1 << 30, 1 << 30), read_scores, "truncated"),
    "empty rows.npy": (build_npy(1 << 50, 0), read_scores, "truncated"),
    "count.npz": (build_zip({"words.npy": build_npy(2**31 - 1)}), load_dictionary, "truncated"),
    "tensor.pt": (build_repeated_tensor, load_lattices, "claims more than the file"),
    "bytes.pt": (build_torch_file(pickle.BYTEARRAY8 + struct.pack("<Q", 1 << 30)), load_lattices, "not a file"),
    "memo.pt": (build_torch_file(b"}r\xff\xff\xff\x7f"), load_lattices, "holds no lattice"),
    "deep key.pt": (build_torch_file(b"})" + pickle.TUPLE1 * 300_000 + b"Ns"), load_lattices, "not a file"),
    "rate.wav": (build_wav(rate=1), count_samples, "sample rate"),
    "channels.wav": (build_wav(channels=65_535), count_samples, "damaged"),
    "deep.jsonl": ('{"id": ' + DEEP, load_lattices, "nested past"),
    "deep weights": (DEEP, semlat.Weights.load, "nested past"),
    "deep examples": ('{"a": ' + DEEP, read_examples, "nested past"),
    "deep glossary": (DEEP, load_dictionary, "expected an object"),
    "deep spans": ("[a " * 99 + "](b)" * 99, read_examples, "nested past"),
    "long example": ("[" * 10**6, read_examples, "over the limit"),
    "laughs.grxml": (add_doctype(f'<!ENTITY e0 "ha">{LAUGHS}'), load_grammar, "entity e0 is refused"),
    "default.grxml": (add_doctype('<!ATTLIST item a CDATA "b">'), load_grammar, "default for a"),
    "namespace.grxml": (XML.replace("root=", f'xmlns:a="{"a" * 9999}" root='), load_grammar, "limit"),
    "deep.grxml": (XML.replace("<token>", "<item>" * 10**5), load_grammar, "nested past"),
    "repeat.abnf": (build_abnf("a<1-1000000000>"), load_grammar, "repeat is past the limit"),
    "repeats.abnf": (build_abnf("a<1-1000> " * 10**4), load_grammar, "repeats add up"),
    "optional.abnf": (build_abnf("(([a]<1000>)<1000>)<1000>"), load_grammar, "no words is past"),
    "empty tags.abnf": (build_abnf("a (($NULL {x})<1000>)<1000>"), load_grammar, "no words is past"),
    "tags.abnf": (build_abnf("a" + "{x}" * 10**5), load_grammar, "nested past"),
    "deep.gram": ("public <s> = " + DEEP, load_grammar, "nested past"),
    "self.gram": ("import <self.*>; public <s> = <self.s>;", load_grammar, "accepts nothing"),
    "cycle.abnf": (build_abnf("$<cycle.abnf>"), load_grammar, "accepts nothing"),
    "self.lat": ("u self.lat\n", load_lattices, "cannot name another"),
    "deep.fcfg": ("S" + "[a=" * 10**5, load_grammar, "nested past"),
    "shared.fcfg": (f"S -> A[f0=1]\nA[{SHARED}] -> 'a'", load_grammar, "nested past"),
    "layers.fcfg": ("".join(f"S -> 'a'\n%layer l{n}\n" for n in range(999)), load_grammar, "nested past"),
    "twins.fcfg": ("S -> A[x=1]\n" + "A[x=?x] -> B[x=?x]\n" * 999, load_grammar, "pairs"),
}  # fmt: skip


def read_case(name):
    content, read, _ = CASES[name]
    content, path = content() if callable(content) else content, Path(name)
    if is_pipe := isinstance(content, subprocess.Popen):
        path = Path(f"/dev/fd/{content.stdout.fileno()}")
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    start_time, message = time.process_time(), "it was read"
    try:
        read(path)
    except Exception as error:
        message = f"{'refused' if isinstance(error, SemlatError) else type(error)}: {error}"
    if is_pipe:
        content.kill()
        content.communicate()
    return message[:300], round(time.process_time() - start_time, 2)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    Path("sound.slf").write_bytes(SLF)
    load_lattices("sound.slf")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    print(json.dumps({name: read_case(name) for name in CASES}, indent=0))
