#!/usr/bin/env bash
# Holds the aarch64 binary to its size budget, and leaves it in target/dist/.
set -euo pipefail
cd "$(dirname "$0")/.."

triple=aarch64-unknown-linux-musl
budget=$((7 * 1024 * 1024))

cross/dist.sh "$triple"
size=$(stat --format %s "target/dist/peaclaw-$triple")
echo "$size bytes, budget $budget"
((size <= budget))
