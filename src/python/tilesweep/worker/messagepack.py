"""The part of MessagePack that JSON's values need, so that the interpreter needs no package for it."""

import io
import struct
from typing import Any

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = dict(zip(range(0xCA, 0xD4), "fdBHIQbhiq", strict=True))
# The type that each tag starts, and the format of its length.
_SIZED = {
    0xD9: (str, "B"),
    0xDA: (str, "H"),
    0xDB: (str, "I"),
    0xDC: (list, "H"),
    0xDD: (list, "I"),
    0xDE: (dict, "H"),
    0xDF: (dict, "I"),
}


def pack(value: object) -> bytes:
    if value is None or isinstance(value, bool):
        return b"\xc0" if value is None else b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return struct.pack(">Bq", 0xD3, value)
    if isinstance(value, float):
        return struct.pack(">Bd", 0xCB, value)
    if isinstance(value, str):
        text = value.encode(errors="replace")
        return struct.pack(">BI", 0xDB, len(text)) + text
    if isinstance(value, (list, tuple)):
        return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(pack, value))
    if isinstance(value, dict):
        return struct.pack(">BI", 0xDF, len(value)) + b"".join(pack(k) + pack(v) for k, v in value.items())
    raise TypeError(f"a message cannot hold {value!r}")


def _number(stream: io.BytesIO, code: str) -> Any:
    return struct.unpack(">" + code, stream.read(struct.calcsize(">" + code)))[0]


def unpack(stream: io.BytesIO) -> Any:
    tag = stream.read(1)[0]
    if tag < 0x80 or tag >= 0xE0:
        return tag if tag < 0x80 else tag - 0x100
    if tag in _CONSTANTS:
        return _CONSTANTS[tag]
    if tag in _NUMBERS:
        return _number(stream, _NUMBERS[tag])
    if tag in _SIZED:
        kind, size = _SIZED[tag][0], _number(stream, _SIZED[tag][1])
    else:
        kind, size = (str, tag & 0x1F) if tag >= 0xA0 else (list if tag >= 0x90 else dict, tag & 0x0F)
    if kind is str:
        return stream.read(size).decode()
    if kind is list:
        return [unpack(stream) for _ in range(size)]
    return {unpack(stream): unpack(stream) for _ in range(size)}
