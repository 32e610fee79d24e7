#!/usr/bin/env bash
# Installs llama.cpp and a SmolLM2 model on first use, then runs real_model.py on them with no route out.
# Usage: llama.sh 135M|360M|1.7B exchange|chat BINARY
set -euo pipefail
cd "$(dirname "$0")/../.."
source cross/tools.sh

name=SmolLM2-${1:?usage: llama.sh 135M|360M|1.7B exchange|chat BINARY}-Instruct
model=$cache/$name.gguf
shift

PATH=$PATH:$cache/llama/bin
type -P llama-server >/dev/null || conda_install "$cache/llama" 'llama.cpp=*=cpu*' ||
    die "put llama.cpp's llama-server on PATH, or micromamba or conda so that it can be installed"

if [[ ! -f $model ]]; then
    use_python gguf "${gguf_packages[@]}"
    echo "Fetching $name and converting it to $model" >&2
    python3 tests/sim/to_gguf.py "HuggingFaceTB/$name" "$model.part"
    mv "$model.part" "$model"
fi

program=(python3 tests/sim/real_model.py "$model" "$@")
offline=(unshare --net)
if ((EUID != 0)); then
    # The capabilities are for bringing loopback up, and are dropped after that.
    offline+=(--map-current-user --keep-caps)
    program=(setpriv --inh-caps=-all --ambient-caps=-all "${program[@]}")
fi
if "${offline[@]}" ip link set lo up 2>/dev/null; then
    exec "${offline[@]}" sh -c 'ip link set lo up && exec "$@"' sh "${program[@]}"
fi
[[ $1 == chat ]] || die "this needs unshare, ip and the right to make a network namespace"
echo "No network namespace can be made here, so llama.cpp listens on this machine's loopback." >&2
exec python3 tests/sim/real_model.py "$model" "$@"
