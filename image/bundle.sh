#!/bin/bash
# Signs a slot's contents, or a kit's package, and packs them as an update. docs/updates.md describes the format.
# Usage: bundle.sh FOLDER [FILE]
# shellcheck source=image/common.sh
source "$(dirname "$0")/common.sh"
system=${1:?usage: bundle.sh FOLDER [FILE]}
need openssl

field() {
    sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p" "$system/release.json"
}

describe() {
    echo "{\"size\":$(stat --format %s "$system/$1"),\"sha256\":\"$(sha256sum <"$system/$1" | cut -c -64)\"}"
}

bundle=${2:-$out/peaclaw-$(field version).bundle}
header=$(mktemp)
trap 'rm -f "$header"' EXIT

parts=(kernel.img root.img)
[[ ! -e $system/package.deb ]] || parts=(package.deb)
manifest="\"board\":\"$(field board)\",\"version\":\"$(field version)\""
for part in "${parts[@]}"; do
    manifest+=",\"${part%.*}\":$(describe "$part")"
done
printf '%-959s\n' "peaclaw bundle 1 {$manifest}" >"$header"
{
    cat "$header"
    openssl pkeyutl -sign -rawin -inkey "$(signing_key)" -in "$header"
    cat "${parts[@]/#/$system/}"
} >"$bundle"
echo "$bundle: $(stat --format %s "$bundle") bytes"
