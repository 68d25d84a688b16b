"""Small changes to good input that keep enough of its structure to reach deep into a decoder."""

import base64
import json
import math
import zlib

from acugen.wire.dtypes import IN_CONTRACTS
from acugen.wire.media import varint

EDGES = [0, 1, 2, *(2**bits + step for bits in (7, 8, 15, 16, 31, 32, 53, 63) for step in (-1, 0)), 2**64 - 1]
ODD_VALUES = [
    *EDGES,
    *(-edge - 1 for edge in EDGES),
    *(None, True, False, 0.5, -0.0, 65520.0, 3.4028235e38, 1e39, 5e-324, 1.7e308, math.inf, math.nan, 10**400),
    *("", "NaN", "-Infinity", "1e999", "9" * 5000, "-0", "٣", "\0", "\ud800", "\U0010ffff", "=", "A", "true", "RED"),
    *([], {}, [[]], [None], [{}], [[], [1]], [1, "a"], [[0]] * 3, {"": {}}, {"dtype": []}, {"shape": [0, 2**62]}),
    *sorted(IN_CONTRACTS),
]
ODD_TEXTS = [
    "",
    " ",
    "%",
    "%00",
    "%ff",
    "%ed%a0%80",
    "\xff",
    '"',
    ";",
    ",",
    "=",
    "&",
    "*",
    "/",
    "q=",
    ";q=nan",
    "9" * 5000,
]
_DEPTHS = [1, 2, 15, 20, 31, 33, 48, 63, 65, 99, 101, 300]
_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5


def mutate_bytes(random, content):
    changed = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 4])):
        start, width = random.randint(0, len(changed)), random.choice([1, 1, 2, 4, 8])
        edge = (random.choice(EDGES) % 256**width).to_bytes(width, random.choice(["little", "big"]))
        changed[start : start + width] = random.choice([edge, edge, random.randbytes(width), b"", changed[start:]])
    return bytes(changed[: random.randint(0, len(changed))] if random.random() < 0.1 else changed)


def mutate_text(random, text):
    start = random.randint(0, len(text))
    return text[:start] + random.choice(ODD_TEXTS) + text[start + random.choice([0, 1, 99]) :]


def mutate_json(random, data):
    if isinstance(data, dict | list) and data and random.random() < 0.85:
        return _mutate_member(random, data.copy())
    if isinstance(data, str) and random.random() < 0.3:
        return mutate_text(random, data)
    if random.random() < 0.15:
        for _ in range(random.choice(_DEPTHS)):
            data = [data]
        return data
    return random.choice(ODD_VALUES)


def _mutate_member(random, container):
    key = random.choice(list(container) if isinstance(container, dict) else range(len(container)))
    match random.randrange(10):
        case 0:
            del container[key]
        case 1 if isinstance(container, dict):
            container[str(random.choice(ODD_VALUES))] = container[key]
        case 1:
            container *= random.choice([2, 50])
        case 2:  # the container inside itself
            for _ in range(random.choice(_DEPTHS)):
                outer = container.copy()
                outer[key] = [container] if isinstance(container[key], list) else container
                container = outer
        case _:
            container[key] = mutate_json(random, container[key])
    return container


def mutate_protobuf(random, message):
    """Needs no schema: whatever parses as a message is taken for one."""
    if not (fields := _split(message)) or random.random() < 0.05:
        return random.choice([mutate_bytes(random, message), random.choice(sorted(IN_CONTRACTS)).encode()])
    index = random.randrange(len(fields))
    tag, content = fields[index]
    match random.randrange(10):
        case 0:
            del fields[index]
        case 1:
            fields += [(tag, content)] * random.choice([1, 40])
        case 2:
            fields[index] = random.choice([tag ^ 8, tag + 8, tag & ~7 | random.randrange(8)]), content
        case 3:  # the message inside itself
            for _ in range(random.choice(_DEPTHS)):
                fields[index] = tag, _join(fields)
        case _ if tag & 7 == _VARINT:
            fields[index] = tag, varint(random.choice(EDGES))
        case _ if tag & 7 == _DELIMITED:
            fields[index] = tag, mutate_protobuf(random, content)
        case _:
            fields[index] = tag, random.randbytes(len(content))
    return _join(fields)


def _split(message):
    fields, position = [], 0
    while position < len(message):
        tag, start = _read_varint(message, position)
        if tag & 7 == _VARINT:
            _, position = _read_varint(message, start)
        elif tag & 7 == _DELIMITED:
            size, start = _read_varint(message, start)
            position = start + size
        else:
            position = start + {_FIXED_64: 8, _FIXED_32: 4}.get(tag & 7, len(message) + 1)
        fields.append((tag, message[start:position]))
    return fields if position == len(message) else []


def _read_varint(message, start):
    number = 0
    for count, byte in enumerate(message[start : start + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, start + count + 1
    return 0, len(message) + 1


def _join(fields):
    return b"".join(varint(tag) + varint(len(body)) * (tag & 7 == _DELIMITED) + body for tag, body in fields)


def mutate_picture(random, picture):
    if not picture.startswith(b"\x89PNG"):
        return mutate_bytes(random, picture)
    chunks, position = [], 8
    while position < len(picture):
        size = int.from_bytes(picture[position : position + 4])
        chunks.append((picture[position + 4 : position + 8], picture[position + 8 : position + 8 + size]))
        position += size + 12
    index = random.randrange(len(chunks))
    chunks[index] = chunks[index][0], mutate_bytes(random, chunks[index][1])
    # With a wrong checksum, the change would never be looked at.
    sealed = (len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4) for kind, body in chunks)
    return picture[:8] + b"".join(sealed)


def odd_tensor(random):
    """Its data often has just the size that its shape calls for."""
    sizes = [0, 1, 1, 2, 3] if random.random() < 0.7 else [0, -1, *EDGES]
    shape = random.choices(sizes, k=random.choice([0, 1, 2, 2, 3, 32, 33, 65]))
    size = min(abs(math.prod(shape)), 999) * random.choice([1, 2, 4, 8])
    data = random.choice([random.randbytes(size), bytes(size), b"\xff" * size])
    return {
        "dtype": random.choice(sorted(IN_CONTRACTS)),
        "shape": shape,
        "data": base64.b64encode(data).decode(),
    }


def json_bytes(random, data):
    body = json.dumps(data).encode()
    return mutate_bytes(random, body) if random.random() < 0.05 else body
