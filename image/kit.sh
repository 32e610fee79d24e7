#!/bin/bash
# Makes the kit for Raspberry Pi OS, and a signed update for each of its architectures.
# Usage: kit.sh ARCHITECTURE=BINARY...
# shellcheck source=image/common.sh
source "$(dirname "$0")/common.sh"
(($#)) || die "usage: kit.sh ARCHITECTURE=BINARY..."
need openssl zip
version=$(release_version)
umask 022

work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
kit=$work/kit
extra=$work/extra
units=$extra/usr/lib/systemd/system

# want TARGET UNIT...: the links are the package's own, so that they come and go with it.
want() {
    local unit
    mkdir -p "$units/$1.wants"
    for unit in "${@:2}"; do ln -s "../$unit" "$units/$1.wants/"; done
}

cp -r "$here/kit/root" "$extra"
cp "$here"/root/etc/systemd/system/peaclaw-{update.socket,update@.service,report.service,recheck.service,recheck.timer} "$units/"
(cd "$here/root" && cp --parents usr/lib/peaclaw/actions.toml usr/lib/tmpfiles.d/peaclaw-image.conf "$extra")
[[ ! ${IMAGE_OVERLAY:-} ]] || cp -r "$IMAGE_OVERLAY/." "$extra/"
want multi-user.target peaclaw-{provision,wifi,trial,report}.service
want sockets.target peaclaw-update.socket
want timers.target peaclaw-recheck.timer

install -D -m 644 -t "$kit/peaclaw-kit" "$here/kit/install"
echo "#cloud-boothook" | cat - "$here/kit/boothook" >"$kit/vendor-data"
# The last two questions, and so the name in the page's address, are Imager's here.
sed -e '/^# A public key/,$d' -e 's|peaclaw\.local|HOSTNAME.local|' -e 's/if you use a cable/if Imager has them or you use a cable/' \
    -e 's/five minutes/ten minutes/' -e 's/$/\r/' "$here/boot/peaclaw.txt" >"$kit/peaclaw.txt"

for pair; do
    architecture=${pair%%=*}
    describe_release "kit-$architecture" "$version" | tee "$work/release.json" >"$extra/usr/lib/peaclaw/release.json"
    "$here/../cross/pack.sh" "${pair#*=}" "$architecture" "$extra" "$work/package.deb" "$version"
    "$here/bundle.sh" "$work" "$out/peaclaw-$version-kit-$architecture.bundle"
    mv "$work/package.deb" "$kit/peaclaw-kit/peaclaw-$architecture.deb"
done

zip=$out/peaclaw-$version-kit.zip
(cd "$kit" && zip --quiet --recurse-paths -0 ../kit.zip .)
mv "$work/kit.zip" "$zip"
echo "$zip: $(stat --format %s "$zip") bytes"
