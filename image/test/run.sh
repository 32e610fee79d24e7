#!/bin/bash
# Makes the updates that a part of story.py needs for the image in the output folder, then runs it with no route out.
# Usage: run.sh BINARY [PART...]
# shellcheck source=image/common.sh
source "$(dirname "$0")/../common.sh"
binary=${1:?usage: run.sh BINARY [PART...]}
shift
(($#)) || set -- life upgrade restore
need ip:iproute2 jq mtype:mtools qemu-system-aarch64:qemu-system-arm ssh:openssh-client
version=$(jq -r .version "$out/system/release.json")
earlier_commit=48c4caf

# Broken bundles that bear the builder's signature must not be left lying about.
work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT

# whole NAME VERSION
whole() {
    IMAGE_VERSION=$2 IMAGE_COMPRESSION=3 "$here/system.sh" "$binary" "$work/system"
    "$here/bundle.sh" "$work/system" "$work/$1" >/dev/null
}

# rootless NAME VERSION: a real kernel, and noise for a root.
rootless() {
    jq ".version = \"$2\"" "$out/system/release.json" >"$work/system/release.json"
    head -c 1M /dev/urandom >"$work/system/root.img"
    "$here/bundle.sh" "$work/system" "$work/$1" >/dev/null
}

for part; do
    case $part in
    life)
        whole good "$version.1"
        IMAGE_OVERLAY=$here/test/deaf whole deaf "$version.2"
        rootless unbootable "$version.3"
        rootless old 0.0.1
        IMAGE_KEY=$work/other-key.pem rootless forged "$version.4" 2>/dev/null
        head -c 5M "$work/good" >"$work/cut"
        ;;
    upgrade)
        "$here/test/earlier.sh" $earlier_commit "$out/$earlier_commit"
        ln -s "$out/$earlier_commit/image.gz" "$work/earlier.img.gz"
        "$here/bundle.sh" "$out/system" "$work/today" >/dev/null
        ;;
    restore | actions) ;;
    *) die "there is no part $part. Choose from life, upgrade, restore and actions" ;;
    esac
done

image=$out/peaclaw-$version.img.gz
echo "$(basename "$image"): $(stat --format %s "$image") bytes, Linux $(ls "$out/base/parts/usr/lib/modules")"
PYTHONPATH=$here/../tests/sim unshare --net sh -ec 'ip link set lo up; exec "$@"' - python3 "$here/test/story.py" \
    "$image" "$version" "$out/base/parts/usr/lib/u-boot/qemu_arm64/u-boot.bin" "$work" "$out/console.log" "$@"
