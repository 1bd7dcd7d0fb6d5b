"""Tunables for the kernels of installed libraries. `--kernel LIBRARY:NAME` calls `LIBRARY.tunable(NAME)`."""
