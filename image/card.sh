#!/bin/bash
# Makes the flashable image, its checksum and a manifest for Raspberry Pi Imager from a slot's contents.
# Usage: card.sh FOLDER
# shellcheck source=image/common.sh
source "$(dirname "$0")/common.sh"
system=${1:?usage: card.sh FOLDER}
need jq fdtput:device-tree-compiler mcopy:mtools mkfs.vfat:dosfstools mkimage:u-boot-tools sfdisk:fdisk
parts=$out/base/parts
version=$(jq -r .version "$system/release.json")
name=peaclaw-$version.img.gz
manifest=peaclaw-$version.rpi-imager-manifest
most_bytes=250000000

work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
card=$work/card.img

# sectors NUMBER start|size
sectors() {
    sfdisk --json "$card" | jq ".partitiontable.partitions[$1 - 1].$2"
}

# put NUMBER FILE
put() {
    (($(stat --format %s "$2") <= $(sectors "$1" size) * 512)) || die "$2 does not fit partition $1"
    dd if="$2" of="$card" bs=1M seek=$(($(sectors "$1" start) / 2048)) conv=notrunc,sparse status=none
}

make_boot() {
    local files=$work/boot
    mkdir "$files"
    cp "$parts"/usr/lib/raspi-firmware/{bootcode.bin,start.elf,start4.elf,fixup.dat,fixup4.dat} \
        "$parts"/usr/lib/linux-image-*/broadcom/bcm{2837,2711}-*.dtb \
        "$parts/usr/lib/u-boot/rpi_arm64/u-boot.bin" "$here/boot/config.txt" "$files/"
    assert_new_firmware "$files"
    "$here/device-tree.sh" "$files"/*.dtb
    cat "$parts"/usr/share/doc/{raspi-firmware,u-boot-rpi}/copyright >"$files/LICENCES"
    sed 's/$/\r/' "$here/boot/peaclaw.txt" >"$files/peaclaw.txt"
    mkimage -A arm64 -T script -C none -d "$here/boot/boot.cmd" "$files/boot.scr" >/dev/null
    mkenvimage -s 0x4000 -o "$files/uboot.env" "$here/boot/uboot.env.txt"
    mkfs.vfat -C -F 16 -n PEACLAW "$work/boot.img" $(($(sectors 1 size) / 2)) >/dev/null
    mcopy -i "$work/boot.img" "$files"/* ::
}

write_manifest() {
    jq --null-input --arg version "$version" --arg url "${IMAGE_URL:-file://$out}/$name" --arg date "$(date -u +%F)" \
        --argjson size "$(stat --format %s "$card")" --arg hash "$(sha256sum <"$card" | cut -c -64)" \
        --argjson packed_size "$bytes" --arg packed_hash "$(cut -c -64 "$out/$name.sha256")" \
        --from-file "$here/imager.jq" >"$out/$manifest"
    [[ ${IMAGE_URL:-} ]] || echo "$manifest works only on this machine. To publish it, set IMAGE_URL." >&2
}

truncate --size 1344M "$card"
sfdisk --quiet "$card" <"$here/layout.sfdisk"
echo slot=a | mkenvimage -s 512 -o "$work/slot" -
for mebibyte in 1 2; do
    dd if="$work/slot" of="$card" bs=1M seek=$mebibyte conv=notrunc status=none
done

make_boot
# Sized for what it will grow to, not for what it is.
mke2fs -q -t ext4 -T default -b 4096 -i 32768 -m 1 -J size=32 -L data "$work/data.img" $(($(sectors 7 size) / 2))K >/dev/null
put 1 "$work/boot.img"
put 2 "$system/kernel.img"
put 5 "$system/root.img"
put 7 "$work/data.img"

# The contents are compressed already, so a slower compressor gains next to nothing.
gzip <"$card" >"$out/$name"
(cd "$out" && sha256sum "$name" >"$name.sha256")
bytes=$(stat --format %s "$out/$name")
((bytes <= most_bytes)) || die "$name has $bytes bytes, more than $most_bytes"
write_manifest
echo "$out/$name: $bytes bytes"
