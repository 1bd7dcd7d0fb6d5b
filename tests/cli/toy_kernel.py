"""A CPU kernel that compiles at once, for tests of what surrounds a sweep."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

# It is wrong if K is 13, and waits if K is 17 until the file that TOY_GATE names exists.
SOURCE = """
#if VARIANT == 3
#error </script><img src=x onerror="document.title='injected'"> =1+1
#endif
extern "C" char* getenv(const char*);
extern "C" int access(const char*, int);
extern "C" int usleep(unsigned);

extern "C" void toy(const float* a, const float* w, float* d, long long m, long long n, long long k) {
  while (k == 17 && access(getenv("TOY_GATE"), 0) != 0) usleep(20000);
  const long long terms = VARIANT == 2 || k == 13 ? k - 1 : k;
  for (long long i = 0; i < m * n; ++i) {
    d[i] = 0;
    for (long long j = 0; j < terms; ++j) d[i] += a[i / n * k + j] * w[i % n * k + j];
  }
}
"""


def toy_options(folder: Path, variants: tuple[int, ...] = (0, 1)) -> list[str]:
    """Writes the kernel and returns the options that tune it. Variant 2 is wrong, and 3 does not compile."""
    (folder / "toy.cpp").write_text(SOURCE)
    manifest = {"family": "GEMM-TOY", "op": "gemm", "dtype": "fp32", "source": "toy.cpp", "entry": "toy"}
    (folder / "toy.json").write_text(json.dumps(manifest | {"params": {"VARIANT": variants}}))
    return ["--device", "cpu", "--kernel", str(folder / "toy.json")]


def query(database: Path, sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql, values).fetchall()
