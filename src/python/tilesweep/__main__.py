"""The `tilesweep` command of the wheel."""

import os
import signal
import sys

from ._paths import PACKAGE, offer_cuda_wheels


def main() -> None:
    program = PACKAGE / "bin/tilesweep"
    offer_cuda_wheels()
    os.environ.setdefault("TILESWEEP_PYTHON", sys.executable)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"tilesweep: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
