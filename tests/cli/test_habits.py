"""Help, suggestions, completion and progress."""

import os
import shlex
import shutil
import subprocess

import pytest
from toy_kernel import SOURCE, toy_options

COMMANDS = [
    "",
    "tune",
    "export-configs",
    "lookup",
    "bench",
    "report",
    "db",
    "db best",
    "db merge",
    "db compare",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_whose_options_exist(tilesweep, command):
    text = tilesweep(*command.split(), "--help", status=0).stdout
    if command in ("", "tune", "bench"):
        assert "GROUPED_GEMM-A8W8_BLOCKSCALE" in text
    examples = text.split("Examples:")[1].strip().splitlines()
    for words in map(shlex.split, examples):
        known = tilesweep(*words[1 : 3 if words[1] == "db" else 2], "--help", status=0).stdout
        assert [word for word in words if word.startswith("--") and word not in known] == []


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("tune --shape 1x1x1 --bugdet=5s", "did you mean --budget?"),
        ("tune --shape 1x1x1 --dryrun", "did you mean --dry-run?"),
        ("tune --max 4", "did you mean --max-m?"),
        ("export-configs --output tables", "did you mean --out?"),
        ("db best -json", "did you mean --json?"),
        ("db sumary", "did you mean summary?"),
        ("export", "did you mean export-configs?"),
        ("db merge --frobnicate a.db", "`tilesweep db merge --help` lists them"),
    ],
)
def test_a_misspelt_word_gets_a_suggestion(tilesweep, line, advice):
    [message] = tilesweep(*line.split(), status=2).stderr.splitlines()
    assert message.endswith(advice)


COMPLETIONS = [
    ("tu", ["tune"]),
    ("db p", ["prune"]),
    ("tune --exh", ["--exhaustive"]),
    ("tune --json --family GEMM-A8", ["GEMM-A8W8", "GEMM-A8W8_BLOCKSCALE"]),
    ("export-configs --layout ", ["flat", "nested", "vllm", "sglang"]),
    ("completion f", ["fish"]),
    ("tune --db ", []),
]


@pytest.mark.parametrize(("line", "expected"), COMPLETIONS)
@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_shells_complete(tilesweep_bin, tmp_path, shell, line, expected):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    words = shlex.join(["tilesweep", *line.split(" ")])
    script = {
        "bash": f"source <(tilesweep completion bash); COMP_WORDS=({words}); "
        f"COMP_CWORD={line.count(' ') + 1}; "
        '_tilesweep; echo "${COMPREPLY[@]}"',
        # zsh's own functions work only at a prompt.
        "zsh": "compdef() {}; compset() {}; _files() {}; compadd() { echo ${@:3} }; "
        f"source <(tilesweep completion zsh); words=({words}); CURRENT=$#words; _tilesweep",
        "fish": f"tilesweep completion fish | source; complete --do-complete 'tilesweep {line}'",
    }[shell]
    variables = os.environ | {"PATH": f"{tilesweep_bin.parent}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    (empty := tmp_path / "empty").mkdir()
    assert (
        subprocess.check_output([shell, "-c", script], cwd=empty, env=variables, text=True).split()
        == expected
    )


def test_a_terminal_sees_each_phase_and_the_time_left(tilesweep_bin, tmp_path):
    options = toy_options(tmp_path)
    (tmp_path / "toy.cpp").write_text(SOURCE + "int compiled_only_here;")
    compiler = tmp_path / "compiler.sh"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-shared*) sleep 0.3;; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    ours, theirs = os.openpty()
    command = [tilesweep_bin, "tune", *options, "--nk", "8x16", "--max-m", "64"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"CXX": str(compiler)}, stderr=theirs):
        os.close(theirs)
        shown = b""
        while b" tuned, " not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    for words in ("compiling: 0 of", "searching: ", "comparing buckets: ", " s left"):
        assert words.encode() in shown
