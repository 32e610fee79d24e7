#!/usr/bin/env bash
# Gathers what the other recipes have made into one folder, with a signed list of checksums.
# Usage: release.sh DIST FOLDER
# shellcheck source=image/common.sh
source "$(dirname "$0")/../image/common.sh"
dist=${1:?usage: release.sh DIST FOLDER}
version=$(release_version)
folder=${2:?usage: release.sh DIST FOLDER}/peaclaw-$version
need jq openssl

image=$out/peaclaw-$version.img.gz
manifest=$out/peaclaw-$version.rpi-imager-manifest
files=("$image" "$manifest" "$out/peaclaw-$version"{.bundle,-kit.zip,-kit-arm64.bundle,-kit-armhf.bundle})
while read -r triple; do
    files+=("$dist/peaclaw-$triple"{,.deb})
done <"$here/../cross/targets"
for file in "${files[@]}"; do
    [[ -s $file ]] || die "$file is missing"
done
[[ $(jq -r '.os_list[0].url' "$manifest") == http* ]] || die "$manifest works only on this machine. Set IMAGE_URL"
[[ $(jq -r '.os_list[0].image_download_sha256' "$manifest") == "$(sha256sum <"$image" | cut -c -64)" ]] ||
    die "$manifest is not of $image"

key=$(signing_key)
wipe "$folder"
mkdir -p "$folder"
cp "${files[@]}" "$folder/"
(cd "$folder" && sha256sum "${files[@]##*/}") >"$folder/SHA256SUMS"
openssl pkey -in "$key" -pubout -out "$folder/peaclaw-key.pem"
openssl pkeyutl -sign -rawin -inkey "$key" -in "$folder/SHA256SUMS" -out "$folder/SHA256SUMS.sig"
echo "$folder: $(find "$folder" -type f | wc -l) files"
