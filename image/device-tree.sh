#!/bin/bash
# Adjusts Debian's device trees, in place, for U-Boot, which reads the one that the firmware hands it.
# Usage: device-tree.sh FILE...
set -euo pipefail
for tree; do
    # No prompt, whatever noise there is on the serial pins.
    fdtput --auto-path --type x "$tree" /config bootdelay fffffffe
    # U-Boot looks for uboot.env only on mmc 0, which on a Pi 4 would be the radio.
    if [[ $(basename "$tree") == bcm2711-* ]]; then
        card=/emmc2bus/mmc@7e340000
        [[ $(fdtget "$tree" $card status) == okay ]] || { echo "error: $tree has no card at $card" >&2 && exit 1; }
        fdtput --type s "$tree" /aliases mmc0 $card
    fi
done
