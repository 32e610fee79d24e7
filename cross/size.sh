#!/usr/bin/env bash
# Holds the aarch64 binary to its two size budgets, and leaves the default build in target/dist/.
set -euo pipefail
cd "$(dirname "$0")/.."

triple=aarch64-unknown-linux-musl
binary=target/dist/peaclaw-$triple
full_budget=$((55 * 1024 * 1024 / 10))
core_budget=$((38 * 1024 * 1024 / 10))

within() {
    local size
    size=$(stat --format %s "$binary")
    echo "$1: $size bytes, budget $2"
    ((size <= $2))
}

cross/dist.sh "$triple"
within "Every default feature" "$full_budget"
# The core is part of the default build, so a default build this small proves both budgets.
within "The same build against the core's budget" "$core_budget" && exit

kept=$(mktemp -d)
cp "$binary" "$binary.sha256" "$kept"
trap 'mv "$kept"/* target/dist/ && rmdir "$kept"' EXIT
cross/dist.sh "$triple" --no-default-features
within "Telegram and the core only" "$core_budget"
