#!/bin/bash
# Installs Debian into base/root and unpacks the kernel and boot loader into base/parts.
# This is the slow step, so its result is kept until one of the two lists changes or base/ is deleted.
# shellcheck source=image/common.sh
source "$(dirname "$0")/common.sh"
base=$out/base

# Runs this script again where arm64 programs run, without registering the emulator for the
# whole machine. Needs Linux 6.7.
again_with_emulator() {
    local child
    # shellcheck disable=SC2016 # The inner shells expand these.
    unshare --user --mount bash -ec '
        until grep -q . /proc/self/uid_map; do sleep 0.1; done
        exec bash -ec "$@"' - '
        mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
        cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
        arch-test arm64
        exec "$0"' "$0" &
    child=$!
    while [[ $(readlink "/proc/$child/ns/user") == "$(readlink /proc/self/ns/user)" ]]; do sleep 0.1; done
    echo '0 0 65536' >"/proc/$child/gid_map"
    echo '0 0 65536' >"/proc/$child/uid_map"
    wait "$child"
}

inputs=$(cat "$here/packages.txt" "$here/unused-modules.txt" | sha256sum)
is_made() { [[ -f $base/inputs && $(<"$base/inputs") == "$inputs" ]]; }
is_made && exit
need mmdebstrap arch-test
if ! arch-test arm64 >/dev/null; then
    need qemu-aarch64-static:qemu-user-static
    again_with_emulator
    exit
fi

lock "$base"
is_made && exit
wipe "$base"
mkdir -p "$base"
unpack arm64 "$base/parts" linux-image-arm64 u-boot-rpi u-boot-qemu busybox-static
unpack_firmware "$base/parts"
bootstrap "$base/root" --arch=arm64 --include="$(grep -v '^#' "$here/packages.txt" | xargs)" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/info/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*'
echo "$inputs" >"$base/inputs"
