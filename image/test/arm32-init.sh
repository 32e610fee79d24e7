#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of the guest that arm32.sh starts.
/bin/busybox --install -s /usr/bin

# The sandbox's namespaces need a root that can be swapped, which an initramfs is not.
if [ "$1" != moved ]; then
    mkdir /new
    mount -t tmpfs -o mode=755 none /new
    cp -a /bin /dev /etc /home /init /opt /proc /sys /tmp /usr /new/
    exec switch_root /new /init moved
fi

mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
chmod 1777 /tmp
echo 'tester:x:1000:1000::/home/tester:/bin/sh' >/etc/passwd
chown 1000:1000 /home/tester

uname -srm
for binary in /opt/*; do
    echo "== ${binary#/opt/}"
    su -l tester -c "$binary sandbox-probe" && echo "confinement holds for ${binary#/opt/}"
done
reboot -f
