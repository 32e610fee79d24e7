#!/usr/bin/env bash
# Packs a binary from target/dist/ as a Debian package beside it.
# Usage: deb.sh TRIPLE
set -euo pipefail
cd "$(dirname "$0")/.."
source cross/tools.sh
umask 022

triple=${1:?usage: deb.sh TRIPLE}
name=peaclaw-$triple
case $triple in
x86_64-*) architecture=amd64 ;;
aarch64-*) architecture=arm64 ;;
*) architecture=armhf ;;
esac
type -P dpkg-deb >/dev/null || die "this needs dpkg-deb (the dpkg package)"

manifest() {
    sed -n "s/^$1 = \"\(.*\)\"$/\1/p" Cargo.toml | head -n 1
}

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

install -D "target/dist/$name" "$root/usr/bin/peaclaw"
install -Dm644 -t "$root/usr/lib/systemd/system" systemd/*.{service,socket}
install -Dm644 systemd/peaclaw.sysusers "$root/usr/lib/sysusers.d/peaclaw.conf"
install -Dm644 systemd/peaclaw.tmpfiles "$root/usr/lib/tmpfiles.d/peaclaw.conf"
install -Dm644 systemd/peaclaw.rules "$root/usr/lib/udev/rules.d/90-peaclaw.rules"
install -Dm644 LICENSE "$root/usr/share/doc/peaclaw/copyright"
install -Dm644 -t "$root/usr/share/doc/peaclaw/examples" config/*.toml
install -Dm644 -t "$root/usr/share/doc/peaclaw" docs/*.md
install -Dm644 -t "$root/usr/share/doc/peaclaw/channels" docs/channels/*.md
install -Dm644 -t "$root/usr/share/peaclaw/bridges" config/bridges/*.py
PEACLAW_WRITE_MANUAL=$root/usr/share cargo run --quiet --locked --features manual
gzip -9n "$root"/usr/share/man/man1/*

install -D -t "$root/DEBIAN" cross/debian/*
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$root/DEBIAN/control" <<END
Package: peaclaw
Version: $(manifest version)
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

dpkg-deb --root-owner-group -Zxz --build "$root" "target/dist/$name.deb" >/dev/null
(cd target/dist && sha256sum "$name.deb" >"$name.deb.sha256")
echo "target/dist/$name.deb: $(stat --format %s "target/dist/$name.deb") bytes"
