#!/bin/bash
# Makes the contents of one slot: FOLDER/kernel.img, root.img and release.json.
# Usage: system.sh BINARY FOLDER
# shellcheck source=image/common.sh
source "$(dirname "$0")/common.sh"
binary=${1:?usage: system.sh BINARY FOLDER}
folder=${2:?usage: system.sh BINARY FOLDER}
version=$(release_version)
((EUID == 0)) || die "building the image needs root, to give its files their owners"
need cpio depmod:kmod mke2fs:e2fsprogs mksquashfs:squashfs-tools openssl systemctl:systemd xz:xz-utils
umask 022

"$here/base.sh"
parts=$out/base/parts
kernel=$(basename "$parts"/usr/lib/modules/*)
assert_confinement "$parts/boot/config-$kernel"

work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$folder"

make_kernel() {
    mkdir -p "$work/kernel" "$work"/initrd/{bin,dev,proc,root}
    cp "$parts/usr/bin/busybox" "$work/initrd/bin/"
    cp "$here/initramfs.sh" "$work/initrd/init"
    # bcm2835_wdt is what restarts a Pi: without it a panic halts, and a failed trial never ends.
    copy_modules "$parts" "$work/initrd/modules" \
        bcm2835_wdt bcm2835-rng iproc-rng200 fixed gpio-regulator bcm2835 sdhci-iproc virtio_blk squashfs
    pack_initramfs "$work/initrd" >"$work/kernel/initrd"
    gzip <"$parts/boot/vmlinuz-$kernel" >"$work/kernel/Image.gz"
    rm -f "$folder/kernel.img"
    mke2fs -q -t ext2 -b 4096 -m 0 -N 32 -d "$work/kernel" "$folder/kernel.img" "$(($(du -sm "$work/kernel" | cut -f 1) + 1))M" >/dev/null
}

# The copy is made of hard links, so a file in it is replaced, never edited. /etc is a real copy.
copy_base() {
    cp -al "$out/base/root" "$root"
    rm -rf "${root:?}"/{etc,var,dev,run}
    cp -a "$out/base/root/etc" "$root/"
    mkdir -p "$root"/{var,dev,run,etc/peaclaw,usr/lib/modules}
    cp -al "$parts/usr/lib/modules/$kernel" "$root/usr/lib/modules/"
    cp -aln "$parts/usr/lib/firmware/." "$root/usr/lib/firmware/"
    dpkg-query --admindir="$out/base/root/var/lib/dpkg" --show >"$root/usr/share/doc/packages.txt"
}

add_peaclaw() {
    local overlay
    for overlay in "$here/root" ${IMAGE_OVERLAY:+"$IMAGE_OVERLAY"}; do
        cp -r --remove-destination "$overlay/." "$root/"
    done
    install -m 755 "$binary" "$root/usr/bin/peaclaw"
    install -m 644 "$folder/release.json" "$root/usr/lib/peaclaw/"
    install -m 644 "$here"/../systemd/*.{service,socket} "$root/usr/lib/systemd/system/"
    install -m 644 "$here/../systemd/peaclaw.tmpfiles" "$root/usr/lib/tmpfiles.d/peaclaw.conf"
    install -m 644 "$here/../systemd/peaclaw.rules" "$root/usr/lib/udev/rules.d/90-peaclaw.rules"
    # The files on the data partition outlive every root, so their owner's number is fixed.
    sed 's/^u peaclaw - /u peaclaw 900 /' "$here/../systemd/peaclaw.sysusers" | systemd-sysusers --root="$root" - 2>/dev/null
    grep -q '^peaclaw:x:900:900:' "$root/etc/passwd" || die "the user peaclaw did not get the number 900"
}

configure() {
    # Nothing that names the build host, or that two devices must not share.
    rm -f "$root"/etc/ssh/ssh_host_* "$root"/etc/{machine-id,resolv.conf,localtime} "$root"/etc/apt/sources.list
    touch "$root/etc/machine-id"
    echo peaclaw >"$root/etc/hostname"
    ln -s ../run/systemd/resolve/resolv.conf "$root/etc/resolv.conf"
    ln -s ../run/peaclaw-system/localtime "$root/etc/localtime"
    grep -q '^root:[*!]' "$root/etc/shadow" || die "root has a password"

    mkdir -p "$root/etc/systemd/system-generators"
    local generator
    for generator in getty gpt-auto hibernate-resume rc-local ssh system-update sysv tpm2; do
        ln -s /dev/null "$root/etc/systemd/system-generators/systemd-$generator-generator"
    done
    grep -v '^#' "$here/unused-units.txt" | xargs systemctl --quiet --root="$root" mask
    systemctl --quiet --root="$root" enable systemd-{networkd,resolved,timesyncd}.service \
        peaclaw.service peaclaw-{provision,report,trial,wifi}.service peaclaw-update.socket peaclaw-recheck.timer
}

describe_release rpi-arm64 "$version" >"$folder/release.json"
make_kernel
copy_base
add_peaclaw
configure
mksquashfs "$root" "$folder/root.img" -noappend -quiet -no-progress -no-xattrs \
    -comp zstd -Xcompression-level "${IMAGE_COMPRESSION:-15}"
