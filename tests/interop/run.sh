#!/usr/bin/env bash
# Runs the binary against real counterparts: run.sh BINARY [NAME...]. Needs root, on Debian.
#
# A counterpart is two files here. NAME.sh is sourced with the network at hand: it installs what is needed and exports
# where that is. NAME.py is then given the binary, in a network namespace that has only loopback.
set -euo pipefail
binary=$(realpath "$1")
shift
cd "$(dirname "$0")/../.."
source cross/tools.sh

try() {
    # shellcheck source=/dev/null
    source "tests/interop/$1.sh"
    PYTHONPATH=tests/sim:tests/channels unshare --net sh -c 'ip link set lo up && exec "$@"' - python3 "tests/interop/$1.py" "$binary"
}

apt_install iproute2
names=("$@")
if ((${#names[@]} == 0)); then
    mapfile -t names < <(basename --multiple --suffix .sh tests/interop/*.sh | grep -vx run)
fi
failed=()
for name in "${names[@]}"; do
    echo "=== $name"
    # In the background, since a subshell whose status is tested would carry on after an error.
    try "$name" &
    wait $! || failed+=("$name")
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
