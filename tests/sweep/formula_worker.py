"""A worker in another language, for foreign_kernel_test.cpp. Its kernel is a formula.

BLOCK = 64 is wrong, and BLOCK = 128 crashes. Of the rest, the nearest to M * top_k is the quickest.
"""

import math
import os
import struct
import sys

DISCOVER, COMPILE, OPEN, SCREEN, CONFIRM, TIME_IN_TURN = range(6)
OK, WRONG = 0, 1
RUN = 2
CPU = 2
DEVICE = {
    "id": "cpu",
    "backend": CPU,
    "name": "Model",
    "arch": "cpu",
    "uuid": "",
    "sm_count": 1,
    "cache_bytes": 0,
    "memory_bytes": 1 << 30,
    "memory_gbps": 0.0,
    "driver": "",
    "compiler": "none",
    "shared_bytes": 0,
}
# As much of MessagePack as the protocol uses.
NUMBERS = {0xCA: ">f", 0xCB: ">d", 0xCC: ">B", 0xCD: ">H", 0xCE: ">I"}


def unpack(read):
    tag = read(1)[0]
    if tag in NUMBERS:
        return struct.unpack(NUMBERS[tag], read(struct.calcsize(NUMBERS[tag])))[0]
    if tag in (0xC2, 0xC3):
        return tag == 0xC3
    if tag == 0xD9 or 0xA0 <= tag < 0xC0:
        return read(read(1)[0] if tag == 0xD9 else tag - 0xA0).decode()
    if 0x90 <= tag < 0xA0:
        return [unpack(read) for _ in range(tag - 0x90)]
    if 0x80 <= tag < 0x90:
        return {unpack(read): unpack(read) for _ in range(tag - 0x80)}
    assert tag < 0x80, tag
    return tag


def pack(value):
    if isinstance(value, dict):
        return bytes([0x80 + len(value)]) + b"".join(pack(key) + pack(item) for key, item in value.items())
    if isinstance(value, list):
        return bytes([0x90 + len(value)]) + b"".join(map(pack, value))
    if isinstance(value, str):
        return bytes([0xD9, len(value)]) + value.encode()
    if isinstance(value, bool):
        return bytes([0xC2 + value])
    return struct.pack(">Bd", 0xCB, value) if isinstance(value, float) else struct.pack(">BI", 0xCE, value)


def send(message):
    body = pack(message)
    sys.stdout.buffer.write(struct.pack("N", len(body)) + body)
    sys.stdout.buffer.flush()


def timing(problem, config):
    key = dict(field.split("=") for field in problem["key"].split())
    block, unroll = config["values"]
    us = 10 + abs(math.log2(block / (problem["m"] * int(key["top_k"])))) + 0.2 * unroll
    return {"us": us, "spread": 0.0, "samples": 9}


def measure(request):
    send({"stage": RUN, "expected_seconds": 0.0})
    if request["op"] == TIME_IN_TURN:
        return {
            "timings": [timing(request["problem"], config) for config in request["configs"]],
            "vendor": "",
            "vendor_us": 0.0,
            "vendor_fault": "",
            "conditions": {
                "sm_clock_mhz": 0,
                "memory_clock_mhz": 0,
                "throttled": False,
                "other_processes": 0,
            },
        }
    block = request["config"]["values"][0]
    if block == 128:
        os._exit(1)
    status = WRONG if block == 64 else OK
    return {"status": status, "timing": timing(request["problem"], request["config"]), "log": ""}


while sys.stdin.buffer.read(struct.calcsize("N")):
    asked = unpack(sys.stdin.buffer.read)
    if asked["op"] == DISCOVER:
        send({"discoveries": [{"backend": CPU, "devices": [DEVICE], "problem": ""}]})
    elif asked["op"] == COMPILE:
        send({"seconds": float(asked["block"])})
    else:
        send({"result": {} if asked["op"] == OPEN else measure(asked), "reference_seconds": 0.0})
