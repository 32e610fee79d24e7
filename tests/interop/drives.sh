# shellcheck shell=bash
# shellcheck source=tests/interop/hardware.sh
source tests/interop/hardware.sh
apt_install dosfstools exfatprogs fdisk
