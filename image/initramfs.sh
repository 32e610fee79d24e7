#!/bin/busybox sh
# shellcheck shell=dash
# The initramfs: finds the card, names its partitions in /dev/card, and enters the slot's root.
# Any failure ends process 1, so the kernel panics and restarts the board.
set -e
/bin/busybox --install -s /bin
mount -t devtmpfs none /dev
mount -t proc none /proc
for module in /modules/*; do
    insmod "$module" || echo "peaclaw: could not load $module"
done

# The card is the disk that bears the signature from layout.sfdisk.
find_card() {
    for _ in $(seq 300); do
        for data in /dev/mmcblk?p7 /dev/vd?7; do
            prefix=${data%7}
            disk=${prefix%p}
            [ -b "$data" ] && [ "$(od -An -tx4 -j440 -N4 "$disk")" = " 9eac1a77" ] && return
        done
        sleep 0.1
    done
    echo "peaclaw: no card found"
    return 1
}
find_card

mkdir /dev/card
ln -s "$disk" /dev/card/disk
for partition in 1:boot 2:kernel-a 3:kernel-b 5:root-a 6:root-b 7:data; do
    ln -s "$prefix${partition%:*}" "/dev/card/${partition#*:}"
done

slot=$(sed 's/.*peaclaw\.slot=\(.\).*/\1/' /proc/cmdline)
mount -t squashfs -o ro "/dev/card/root-$slot" /root
mount --move /dev /root/dev
mount --move /proc /root/proc
exec switch_root /root /usr/lib/peaclaw/init
