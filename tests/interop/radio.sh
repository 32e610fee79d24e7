# shellcheck shell=bash
# shellcheck source=tests/interop/hardware.sh
source tests/interop/hardware.sh
