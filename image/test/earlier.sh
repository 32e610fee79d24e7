#!/bin/bash
# Builds the image of an earlier commit with that commit's scripts, binary and version, as FOLDER/image.gz, and keeps it.
# Usage: earlier.sh COMMIT FOLDER
# shellcheck source=image/common.sh
source "$(dirname "$0")/../common.sh"
commit=${1:?usage: earlier.sh COMMIT FOLDER}
folder=$(realpath "${2:?usage: earlier.sh COMMIT FOLDER}")
triple=aarch64-unknown-linux-musl
checkout=$folder/checkout
binary=$checkout/target/dist/peaclaw-$triple
unset IMAGE_VERSION

lock "$folder"
if [[ ! -f $binary.sha256 ]]; then
    mkdir -p "$checkout"
    git -C "$here/.." archive "$commit" | tar -x -C "$checkout" || die "this needs the git history, back to $commit"
    CARGO_TARGET_DIR=$folder/build "$checkout/cross/dist.sh" $triple
    wipe "$folder/build"
fi

version=$(here=$checkout/image release_version)
inputs=$(describe_release rpi-arm64 "$version")
[[ -f $folder/inputs && $(<"$folder/inputs") == "$inputs" ]] && exit

# Debian is not installed a second time: today's lists have all that it had, and a few packages more.
"$here/base.sh"
cp "$here"/{packages,unused-modules}.txt "$checkout/image/"
wipe "$folder/base"
cp -al "$out/base" "$folder/"

IMAGE_KEY=$(signing_key) IMAGE_DIR=$folder IMAGE_OVERLAY='' IMAGE_COMPRESSION=3 "$checkout/image/system.sh" "$binary" "$folder/system"
IMAGE_DIR=$folder "$checkout/image/card.sh" "$folder/system"
wipe "$folder/base"
wipe "$folder/system"
mv "$folder/peaclaw-$version.img.gz" "$folder/image.gz"
echo "$inputs" >"$folder/inputs"
