#!/usr/bin/env bash
# Runs the browser tests in a network namespace that has only loopback: run.sh BINARY [FLAG...]. Needs root, on Debian.
set -euo pipefail
binary=$(realpath "$1")
shift
cd "$(dirname "$0")/../.."
source cross/tools.sh

apt_install iproute2 chromium firefox-esr fonts-roboto-unhinted
# Later ones need a newer Firefox than Debian's.
use_python page playwright==1.60.0
PYTHONPATH=tests/sim:tests/channels unshare --net sh -c 'ip link set lo up && exec "$@"' - \
    python3 -B tests/page/browsers.py "$binary" "$@"
