"""Seeded damage to a file, of the kinds that find faults in parsers."""

import io
import re
import struct
import zipfile

TOKEN = re.compile(rb"-?\d+(?:\.\d+)?|[A-Za-z_]+|\s+|.", re.DOTALL)
NUMBERS = b"0 -1 1 2 7 255 2147483647 2147483648 1e308 -1e308 1e29 1e-320 nan inf -inf 0.5".split()
NUMBERS += [b"9" * 19, b"9" * 5000, b"-0", b"1_0", "\u0663".encode(), "\u00b2".encode()]
JSON_VALUES = [b"null", b"true", b"[]", b"{}", b'""', b"1", b"[[]]", b'"\\ud800"', b'"a\\nb"']
JSON_VALUES += [b'"\\u0000"', b"NaN", b'{"a": 1}', b"[1]", b"-1", b"1e999"]
JSON_VALUE = re.compile(rb'"[^"]*"(?!:)|-?\d[\d.]*|\[[^\[\]]*\]|\{[^{}]*\}')
MARKS = [bytes([byte]) for byte in b"\0\n\r\t \x0b\x1c\"'\\()[]{}<>|;=#%$?*+-/,:.~@&\xff"]
MARKS += [character.encode() for character in "\ufeff\u0301\u00a0\u2028\u0130\u200b\u201d"]
CELLS = [struct.pack("<i", x) for x in (0, -1, 1, 2, 3, -2, 255, 1 << 16, 2**31 - 1, -(2**31))]
CELLS += [struct.pack("<f", float(x)) for x in ("nan", "inf", "-inf", "3e38", "-3e38", "1e29")]


def damage_bytes(data, random):
    """With one to three changes. Text changes by the token, and other data by the byte."""
    for _ in range(random.choice((1, 1, 2, 3))):
        data = (_damage_binary if b"\0" in data[:200] else _damage_text)(data or b" ", random)
    return data


def damage_zip_member(data, random):
    """A zip archive that is itself sound, so that the damage gets past its checksums."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, other = (random.choice(list(members)) for _ in range(2))
    head = 128 if name.endswith(".npy") and random.random() < 0.8 else 0
    original = members[name]
    members[name] = original[:head] + _damage_binary(original[head:] or b" ", random)
    if random.random() < 0.1:
        members[name] = members[other]
    return build_zip(members)


def build_zip(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


def repeat_fragment(data, random, size):
    """With one short stretch repeated to `size` bytes, which shows recursion and slow patterns."""
    tokens = TOKEN.findall(data)
    begin = random.randrange(len(tokens))
    fragment = b"".join(tokens[begin : begin + random.choice((1, 1, 2, 3, 5, 9))])
    fragment = random.choice(
        [fragment, fragment, random.choice(MARKS), random.choice(data.splitlines(True))]
    )
    rest = tokens[begin + random.choice((0, 0, 1, 3)) :]
    return b"".join([*tokens[:begin], fragment * (size // len(fragment)), *rest])


def _damage_text(data, random):
    kind = random.randrange(10)
    if kind == 0:
        return data[: random.randrange(len(data))]
    if kind < 4 and data.startswith((b"{", b"[{")) and (values := [*JSON_VALUE.finditer(data, 1)]):
        value = random.choice(values)
        return data[: value.start()] + random.choice(JSON_VALUES) + data[value.end() :]
    parts = data.splitlines(True) if kind == 1 else TOKEN.findall(data)
    position, other = random.randrange(len(parts)), random.randrange(len(parts))
    numbers = [index for index, part in enumerate(parts) if part[-1:].isdigit()]
    if kind in (2, 3, 4) and numbers:
        parts[random.choice(numbers)] = random.choice(NUMBERS)
    elif kind == 5:
        parts[position : position + random.randrange(2)] = [random.choice(MARKS)]
    else:
        parts[position : position + random.randrange(4)] = parts[
            other : other + random.randrange(4)
        ]
    return b"".join(parts)


def _damage_binary(data, random):
    data, kind = bytearray(data), random.randrange(8)
    position, other = random.randrange(len(data)), random.randrange(len(data))
    if kind == 0:
        del data[position : position + random.choice((1, 4, len(data)))]
    elif kind == 1:
        data[position:position] = data[other : other + random.choice((1, 4, 8, 16))]
    elif kind == 2:
        data[position] ^= 1 << random.randrange(8)
    elif kind == 3:
        data[position] = random.randrange(256)
    else:
        position = (
            max(len(data) - 4 * random.randint(1, len(data) // 4 + 1), 0) if kind < 7 else position
        )
        data[position : position + 4] = random.choice(CELLS)
    return bytes(data)
