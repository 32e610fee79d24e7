# shellcheck shell=bash
# The hardware test's kernel, over a Debian 13 with what Raspberry Pi OS has for its first start and its network.
source tests/interop/hardware.sh
apt_install dosfstools mtools openssl zip binutils
export STOCK=${cache:?}/kit-guest
(
    # shellcheck source=image/common.sh
    IMAGE_DIR=$STOCK source image/common.sh
    lock "$STOCK"
    packages=systemd,systemd-sysv,udev,kmod,mount,dbus,tzdata,iproute2,iw,rfkill,wpasupplicant,sudo,openssh-server
    packages+=,cloud-init,netplan.io,network-manager
    inputs=$(echo "$packages" | cat - "$GUEST/inputs" | sha256sum)
    [[ -f $STOCK/inputs && $(<"$STOCK/inputs") == "$inputs" ]] && exit
    wipe "$STOCK"
    mkdir -p "$STOCK"
    bootstrap "$STOCK/root" --quiet --include="$packages"
    cp -a "$GUEST/parts/usr/lib/modules" "$STOCK/root/usr/lib/"
    echo "$inputs" >"$STOCK/inputs"
) >&2
