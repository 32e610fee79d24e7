#!/bin/bash
# Runs `peaclaw sandbox-probe` from 32-bit ARM binaries under a real 32-bit kernel, which user-mode QEMU cannot do.
# Usage: arm32.sh BINARY...
# shellcheck source=image/common.sh
source "$(dirname "$0")/../common.sh"
(($#)) || die "usage: arm32.sh BINARY..."
need cpio depmod:kmod qemu-system-arm

parts=$out/armhf
if [[ ! -d $parts ]]; then
    rm -rf "$parts.new"
    unpack armhf "$parts.new" linux-image-armmp busybox-static >&2
    mv "$parts.new" "$parts"
fi
assert_confinement "$parts"/boot/config-*

work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/root/{dev,etc,proc,sys,tmp,usr/bin,opt,home/tester}
ln -s usr/bin "$work/root/bin"
cp "$parts/usr/bin/busybox" "$work/root/usr/bin/"
cp "$here/test/arm32-init.sh" "$work/root/init"
cp "$@" "$work/root/opt/"
pack_initramfs "$work/root" >"$work/initrd"

timeout 1800 qemu-system-arm -machine virt,highmem=off -cpu cortex-a7 -m 256 -nic none -no-reboot \
    -display none -monitor none -serial stdio -kernel "$parts"/boot/vmlinuz-* -initrd "$work/initrd" \
    -append 'console=ttyAMA0 loglevel=1 panic=-1' </dev/null | tr -d '\r' | tee "$work/console"
(($(grep -c '^confinement holds for ' "$work/console") == $#)) || die "confinement failed on 32-bit ARM"
