#!/usr/bin/env bash
# Installs a server and a SmolLM2 model on first use, then runs real_model.py on them with no route out.
# Usage: llama.sh 135M|360M|1.7B llama|ollama|litellm|chat BINARY [API...]
set -euo pipefail
cd "$(dirname "$0")/../.."
source cross/tools.sh

name=SmolLM2-${1:?usage: llama.sh 135M|360M|1.7B llama|ollama|litellm|chat BINARY [API...]}-Instruct
model=$cache/$name.gguf
shift

# use_program PROGRAM FOLDER PACKAGE
use_program() {
    PATH=$PATH:$cache/$2/bin
    type -P "$1" >/dev/null || conda_install "$cache/$2" "$3=*=cpu*" ||
        die "put $1 on PATH, or micromamba or conda so that it can be installed"
}

if [[ $1 == ollama ]]; then
    use_program ollama ollama ollama
else
    use_program llama-server llama llama.cpp
fi
[[ $1 != litellm ]] || use_python litellm 'litellm[proxy]==1.108.22'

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
