# shellcheck shell=bash
# A small Debian 13 for x86, with the image's choice of kernel modules and its tools for hardware and Wi-Fi.
apt_install qemu-system-x86 mmdebstrap e2fsprogs cpio kmod xz-utils
export GUEST=${cache:?}/hardware-guest
(
    # shellcheck source=image/common.sh
    IMAGE_DIR=$GUEST source image/common.sh
    lock "$GUEST"
    packages=systemd,systemd-sysv,udev,kmod,mount,iproute2,iw,wpasupplicant,gpiod,i2c-tools,fswebcam
    inputs=$(echo "$packages" | cat - image/unused-modules.txt | sha256sum)
    [[ -f $GUEST/inputs && $(<"$GUEST/inputs") == "$inputs" ]] && exit
    wipe "$GUEST"
    unpack amd64 "$GUEST/parts" linux-image-amd64 busybox-static
    bootstrap "$GUEST/root" --quiet --include="$packages"
    cp -a "$GUEST/parts/usr/lib/modules" "$GUEST/root/usr/lib/"
    cp "$GUEST"/parts/boot/vmlinuz-* "$GUEST/kernel"

    install -D -t "$GUEST/early/bin" "$GUEST/parts/usr/bin/busybox"
    copy_modules "$GUEST/parts" "$GUEST/early/modules" virtio_blk crc32c_generic ext4
    install /dev/stdin "$GUEST/early/init" <<'END'
#!/bin/busybox sh
busybox mkdir -p /dev /root
busybox mount -t devtmpfs none /dev
for module in /modules/*; do busybox insmod "$module"; done
busybox mount -t ext4 /dev/vda /root
exec busybox switch_root /root /sbin/init
END
    pack_initramfs "$GUEST/early" >"$GUEST/initrd"
    echo "$inputs" >"$GUEST/inputs"
) >&2
