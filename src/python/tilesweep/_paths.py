"""Where libtilesweep, the command line and NVIDIA's libraries are."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# CUDA 13's wheels share one folder. CUDA 12's have one each.
_CUDA_WHEEL_FOLDERS = ("nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "nvidia/cublas/lib")


def library_path() -> str:
    """The user's choice, the wheel's copy, a checkout's build, or else a name for the system's loader."""
    if chosen := os.environ.get("TILESWEEP_LIBRARY"):
        return os.path.abspath(chosen)
    own = (PACKAGE / "lib/libtilesweep.so.1", PACKAGE / "../../../build/libtilesweep.so")
    return next((str(path) for path in own if path.exists()), "libtilesweep.so.1")


def program_path() -> str:
    """The command line that was built or installed with the library, or else a name to look for in PATH."""
    folder = Path(library_path()).parent
    own = (folder / "tilesweep", folder / "../bin/tilesweep") if folder.is_absolute() else ()
    return next((str(path) for path in own if path.is_file()), "tilesweep")


def offer_cuda_wheels() -> None:
    """Has this process and its children look in PyTorch's CUDA wheels, after the user's folders."""
    chosen = os.environ.get("TILESWEEP_CUDA_LIBRARY_DIR", "").split(":")
    wheels = [os.path.abspath(Path(root, folder)) for root in sys.path for folder in _CUDA_WHEEL_FOLDERS]
    if found := list(filter(os.path.isdir, wheels)):
        os.environ["TILESWEEP_CUDA_LIBRARY_DIR"] = ":".join(dict.fromkeys(filter(None, chosen + found)))
