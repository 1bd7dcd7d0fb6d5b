#!/usr/bin/env python3
"""Times a warm tilesweep.get_config on a shipped table, with a new M at each call."""

import os
import random
import sys
import timeit
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "src/python"))

from tilesweep.tables import get_config  # noqa: E402

TABLES = str(ROOT / "db/configs/h100")
CALLS = {
    "configs": "get_config('GEMM-A16W16', m, 4096, 4096, tables, arch='sm90')",
    "TILESWEEP_CONFIG_DIR": "get_config('GEMM-A16W16', m, 4096, 4096, arch='sm90')",
    "and two names": "get_config('GEMM-A16W16', m, 4096, 4096, arch='sm90', dtype='bf16', bias=True)",
}


def main() -> None:
    os.environ["TILESWEEP_CONFIG_DIR"] = TABLES
    sizes = random.Random(0).sample(range(1, 16385), 10000)
    names = {"get_config": get_config, "tables": TABLES, "sizes": sizes}
    for title, call in CALLS.items():
        seconds = sorted(timeit.repeat(f"for m in sizes: {call}", globals=names, number=1, repeat=21))
        print(f"{title:22}{seconds[10] / len(sizes) * 1e6:.2f} us")


if __name__ == "__main__":
    main()
