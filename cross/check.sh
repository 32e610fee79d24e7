#!/usr/bin/env bash
# Checks that a file in target/dist/ is what its name says: static, and for ARM of the right generation and page size.
# An ARM file is then started on an emulated processor of the oldest kind it is for; with `smoke` it also has to chat.
# Usage: check.sh TRIPLE [smoke]
set -euo pipefail
cd "$(dirname "$0")/.."
source cross/tools.sh

triple=${1:?usage: check.sh TRIPLE [smoke]}
binary=target/dist/peaclaw-$triple
headers=$(LC_ALL=C readelf --wide --program-headers --dynamic --arch-specific "$binary")

tagged() {
    grep -qx "  $1" <<<"$headers" || die "$binary is not tagged $1"
}

if grep -qE 'INTERP|NEEDED' <<<"$headers"; then die "$binary is not static"; fi

case $triple in
x86_64-*) exit ;;
aarch64-*) emulator=(qemu-aarch64-static -cpu cortex-a53) ;;
armv7-*)
    tagged "Tag_CPU_arch: v7"
    emulator=(qemu-arm-static -cpu cortex-a7)
    ;;
arm-*)
    # The linker takes the highest tag of all its inputs, so one ARMv7 object in a library shows here.
    tagged "Tag_CPU_arch: v6"
    tagged "Tag_FP_arch: VFPv2"
    emulator=(qemu-arm-static -cpu arm1176)
    ;;
esac

while read -r alignment; do
    ((alignment >= 16384)) || die "$binary will not load on a kernel with 16 KiB pages"
done < <(awk '$1 == "LOAD" { print $NF }' <<<"$headers")

if [[ ${2:-} == smoke ]]; then
    type -P "${emulator[0]}" >/dev/null || die "this needs ${emulator[0]} (on Debian: apt install qemu-user-static)"
    echo "Under ${emulator[*]}:"
    python3 tests/sim/smoke.py --emulator "${emulator[*]}" "$binary"
elif type -P "${emulator[0]}" >/dev/null; then
    echo "Under ${emulator[*]}:"
    "${emulator[@]}" "$binary" --version
else
    echo "SKIPPED running $binary: install qemu-user-static for that" >&2
fi
