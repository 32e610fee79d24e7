#!/usr/bin/env bash
# Builds one static binary without a container, and writes it to target/dist/ with its checksum.
# Usage: dist.sh TRIPLE [CARGO FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."
source cross/tools.sh

triple=${1:?usage: dist.sh TRIPLE [CARGO FLAG...]}
shift
grep -qxF -- "$triple" cross/targets || die "$triple is not one of: $(xargs <cross/targets)"
build=${CARGO_TARGET_DIR:-target}

# The standard library is rebuilt for size, so a target needs its source and no `rustup target add`.
install_rust_source() {
    local library version
    library=$(rustc --print sysroot)/lib/rustlib/src
    version=$(rustc --version | cut -d ' ' -f 2)
    [[ -d $library/rust/library/std ]] && return
    rustup component add rust-src 2>/dev/null && return
    echo "rustup could not add rust-src; taking version $version from conda-forge" >&2
    conda_install "$cache/rust-src-$version" --no-deps "rust-src=$version" ||
        die "the standard library's source is missing: run 'rustup component add rust-src'"
    mkdir -p "$library"
    cp -r "$cache/rust-src-$version/lib/rustlib/src/rust" "$library/"
}

# Cargo judges freshness by file times alone, so it would hand us another checkout's binary from a shared folder.
forget_other_checkout() {
    local stamp=$build/$triple/checkout
    if [[ -f $stamp && $(<"$stamp") != "$PWD" ]]; then
        cargo clean --quiet --release --target "$triple" --package peaclaw
    fi
    mkdir -p "$build/$triple"
    echo "$PWD" >"$stamp"
}

install_rust_source
use_python zig ziglang==0.15.2 cargo-zigbuild==0.24.1
forget_other_checkout

# Zig brings musl's start files. Nothing unwinds, so the tables for that go.
export RUSTFLAGS="-C link-self-contained=no -C force-unwind-tables=no"
# A Pi 5 has 16 KiB pages, and some ARM servers 64 KiB.
[[ $triple == x86_64-* ]] || RUSTFLAGS+=" -C link-arg=-Wl,-z,max-page-size=65536"
# A panic keeps its message. Its place in the source would take 200 KB.
RUSTFLAGS+=" -Zlocation-detail=none"

layout=(-C "link-arg=-Wl,-T,$PWD/cross/rare.ld")
# That layout is untried on 32-bit ARM.
[[ $triple != arm* ]] || layout=()

# Runs of instructions that recur are kept once. More of them recur when they are left in their first order and place.
codegen=(-machine-outliner-reruns=2 -enable-misched=false -enable-post-misched=false -disable-machine-licm)
# Functions share the code that saves and restores their registers.
[[ $triple != aarch64-* ]] || codegen+=(-homogeneous-prolog-epilog)

RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_TRIM_PATHS=all cargo-zigbuild rustc --locked --release --target "$triple" \
    --bin peaclaw -Ztrim-paths -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size "$@" \
    -- "${layout[@]}" -C llvm-args="${codegen[*]}"

name=peaclaw-$triple
install -D "$build/$triple/release/peaclaw" "target/dist/$name"
(cd target/dist && sha256sum "$name" >"$name.sha256")
echo "target/dist/$name: $(stat --format %s "target/dist/$name") bytes"
