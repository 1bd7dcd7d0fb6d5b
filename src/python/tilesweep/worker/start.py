"""The script that the command line runs, with any interpreter: `python start.py KERNEL`."""

import importlib
import importlib.util
import sys
from pathlib import Path


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Python kernels need Python 3.10 or later")
    package = Path(__file__).resolve().parent.parent
    sys.path[:] = [folder for folder in sys.path if Path(folder) != package / "worker"]
    # Only this package is added. The folder above it may hold another interpreter's packages.
    spec = importlib.util.spec_from_file_location("tilesweep", package / "__init__.py")
    assert spec and spec.loader
    sys.modules["tilesweep"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["tilesweep"])
    importlib.import_module("tilesweep.worker.server").main(sys.argv[1])


if __name__ == "__main__":
    main()
