"""The processes in which `tilesweep tune` loads, compiles, verifies and times a Python kernel."""
