#!/usr/bin/env bash
# Tunes the tables that tilesweep ships for this GPU: `scripts/tune_shipped.sh DATABASE db/configs/h100`.
set -euo pipefail
root=$(dirname "${BASH_SOURCE[0]}")/..
tilesweep=${TILESWEEP_BIN:-$root/build/tilesweep}
database=${1:?name a database} tables=${2:?name a folder for the tables}

tune() { "$tilesweep" tune --db "$database" "$@"; }
model() { echo "$root/examples/models/$1.json"; }

# Llama 3.1 8B, fused as servers run it and unfused as Hugging Face does.
llama=(6144x4096 4096x4096 28672x4096 4096x14336 1024x4096 14336x4096)
tune --model "$(model llama-3.1-8b)" --nk "${llama[@]}"
tune --nk 24576x4096 4096x12288  # Qwen3 8B has these two more.
tune --nk 151936x4096 --max-m 256 # Its head sees a row a sequence.
tune --model "$(model llama-3.1-70b)" --tp 4 --unfused
tune --model "$(model deepseek-v3)" --tp 8 --unfused
tune --family GEMM-A8W8 --nk "${llama[@]}"
tune --family GEMM-A16W4 --nk "${llama[@]:0:4}"
tune --family QUANT_ROWWISE --nk 1x4096 1x14336 128x7168
"$tilesweep" export-configs --db "$database" --out "$tables"
