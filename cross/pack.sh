#!/usr/bin/env bash
# Makes a Debian package of a binary, its units and documents, and whatever is in the folder EXTRA.
# Usage: pack.sh BINARY ARCHITECTURE EXTRA PACKAGE [VERSION]
set -euo pipefail
binary=$(realpath "$1") architecture=$2 extra=$(realpath "$3") package=$(realpath "$4")
cd "$(dirname "$0")/.."
source cross/tools.sh
umask 022

type -P dpkg-deb >/dev/null || die "this needs dpkg-deb (the dpkg package)"

manifest() {
    sed -n "s/^$1 = \"\(.*\)\"$/\1/p" Cargo.toml | head -n 1
}

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

install -D "$binary" "$root/usr/bin/peaclaw"
install -Dm644 -t "$root/usr/lib/systemd/system" systemd/*.{service,socket}
install -Dm644 systemd/peaclaw.sysusers "$root/usr/lib/sysusers.d/peaclaw.conf"
install -Dm644 systemd/peaclaw.tmpfiles "$root/usr/lib/tmpfiles.d/peaclaw.conf"
install -Dm644 systemd/peaclaw.rules "$root/usr/lib/udev/rules.d/90-peaclaw.rules"
install -Dm644 LICENSE "$root/usr/share/doc/peaclaw/copyright"
install -Dm644 -t "$root/usr/share/doc/peaclaw/examples" config/*.toml
install -Dm644 -t "$root/usr/share/doc/peaclaw" docs/*.md
install -Dm644 -t "$root/usr/share/doc/peaclaw/channels" docs/channels/*.md
install -Dm644 -t "$root/usr/share/peaclaw/bridges" config/bridges/*.py
cp -r "$extra/." "$root/"

install -D -t "$root/DEBIAN" cross/debian/*
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$root/DEBIAN/control" <<END
Package: peaclaw
Version: ${5:-$(manifest version)}
Architecture: $architecture
Maintainer: peaclaw <root@localhost>
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: systemd (>= 252)
Recommends: tzdata, python3 (>= 3.11), poppler-utils, python3-xlsxwriter, librsvg2-bin, fonts-dejavu-core
Suggests: fswebcam, gpiod, i2c-tools, fonts-wqy-microhei, fonts-freefont-ttf, fonts-lohit-telu, fonts-lohit-knda
Section: net
Priority: optional
Description: personal AI assistant for Telegram
 $(manifest description).
END

dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
