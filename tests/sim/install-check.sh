#!/usr/bin/env bash
# Installs the last commit with `cargo install --git` and from `cargo package`'s output, deletes the sources, and runs
# the smoke test on both programs.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d -p /var/tmp)
# The dependencies are shared with the checkout. Its own crate must not be mistaken for these copies afterwards.
trap 'rm -rf "$work"; cargo clean --quiet --package peaclaw' EXIT
chmod 755 "$work"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

git clone --quiet . "$work/source"
cargo install --quiet --debug --locked --git "file://$work/source" --root "$work/from-git"

cargo package --quiet --locked --no-verify --manifest-path "$work/source/Cargo.toml" --target-dir "$work/source/target"
# With fresh file times, or cargo would take an earlier build for this one.
tar -xmzf "$work"/source/target/package/peaclaw-*.crate -C "$work/source/target"
cargo install --quiet --debug --locked --path "$work"/source/target/peaclaw-* --root "$work/from-package"
rm -rf "$work/source"

for install in from-git from-package; do
    echo "$install: $("$work/$install/bin/peaclaw" --version)"
    python3 tests/sim/smoke.py "$work/$install/bin/peaclaw"
done
