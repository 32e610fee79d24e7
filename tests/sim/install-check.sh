#!/usr/bin/env bash
# Installs the checkout's files with `cargo install --git`, deletes the sources, and runs the smoke test on the program.
# `cargo package` must hold the same files, so that one build speaks for both.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d -p /var/tmp peaclaw-install.XXXXXX)
chmod 755 "$work"
# Cargo names its own copies after the folder.
source=$work/$(basename "$work" | tr . -)
remove_sources() { rm -rf "$source" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"${source##*/}"-*; }
# The dependencies are shared with the checkout. Its own crate must not be mistaken for this copy afterwards.
trap 'remove_sources; rm -rf "$work"; cargo clean --quiet --package peaclaw' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

mkdir "$source"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$source"
git -C "$source" init --quiet
git -C "$source" add --force .
git -C "$source" -c user.name=check -c user.email=check@localhost commit --quiet --message check

packaged=$(cargo package --quiet --locked --list --manifest-path "$source/Cargo.toml")
if git -C "$source" ls-files | grep -vxFf <(echo "$packaged"); then
    echo "error: cargo package leaves out the files above" >&2
    exit 1
fi

cargo install --quiet --debug --locked --git "file://$source" --root "$work/root"
remove_sources
"$work/root/bin/peaclaw" --version
python3 tests/sim/smoke.py "$work/root/bin/peaclaw"
