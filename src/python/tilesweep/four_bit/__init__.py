"""4-bit weights: their standard form, the packed form that kernels read, and checkpoints' formats."""
