#!/usr/bin/env bash
# Packs a binary from target/dist/ as a Debian package beside it, with its man pages and completions.
# Usage: deb.sh TRIPLE
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

triple=${1:?usage: deb.sh TRIPLE}
name=peaclaw-$triple
case $triple in
x86_64-*) architecture=amd64 ;;
aarch64-*) architecture=arm64 ;;
*) architecture=armhf ;;
esac

manual=$(mktemp -d)
trap 'rm -rf "$manual"' EXIT
PEACLAW_WRITE_MANUAL=$manual/usr/share cargo run --quiet --locked --features manual
gzip -9n "$manual"/usr/share/man/man1/*

cross/pack.sh "target/dist/$name" "$architecture" "$manual" "target/dist/$name.deb"
(cd target/dist && sha256sum "$name.deb" >"$name.deb.sha256")
echo "target/dist/$name.deb: $(stat --format %s "target/dist/$name.deb") bytes"
