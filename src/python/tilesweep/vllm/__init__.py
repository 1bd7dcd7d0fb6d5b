"""Runs vLLM's layers on tilesweep's kernels. docs/vllm.md is the manual.

Every process of vLLM imports this file, so it imports nothing more unless TILESWEEP_VLLM is set.
"""

import os


def register() -> None:
    """The entry point that vLLM calls, perhaps more than once."""
    setting = os.environ.get("TILESWEEP_VLLM", "")
    if setting.lower() in ("", "0", "false"):
        return
    if setting.lower() not in ("1", "true"):
        raise ValueError(f"TILESWEEP_VLLM is {setting!r}, but must be 1 or 0")
    from . import support

    if reason := support.version_refusal():
        support.log_refusal(reason)
        return
    from . import hooks

    hooks.install()
