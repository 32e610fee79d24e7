#!/usr/bin/env bash
# Takes a package through install, upgrade, removal and purge in a scratch root, and checks that the owner's data stays.
# Usage: deb-check.sh PACKAGE
set -euo pipefail

package=${1:?usage: deb-check.sh PACKAGE}
((EUID == 0)) || { echo "error: run this as root, since the package gives files to its own user" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root/var/lib/dpkg" "$root/etc"
enabled=$root/etc/systemd/system/multi-user.target.wants/peaclaw.service

run_dpkg() {
    dpkg --root="$root" --log=/dev/null --force-script-chrootless --force-depends "$@" >"$work/log" 2>&1 ||
        { cat "$work/log" && exit 1; }
}

check() {
    local claim=$1
    shift
    "$@" || { echo "FAILED: $claim" >&2 && exit 1; }
    echo "ok  $claim"
}

owners_data() {
    find "$root/etc/peaclaw" "$root/var/lib/peaclaw" -printf '%p %m %U %G\n' -type f -exec cat {} \; | sort
}

run_dpkg --install "$package"
check "the program runs" "$root/usr/bin/peaclaw" --version
check "the service is enabled" test -L "$enabled"
check "the user exists" grep -q '^peaclaw:' "$root/etc/passwd"
for file in man/man1/peaclaw.1.gz bash-completion/completions/peaclaw zsh/vendor-completions/_peaclaw \
    fish/vendor_completions.d/peaclaw.fish; do
    check "$file is installed" test -s "$root/usr/share/$file"
done
check "the udev rules are installed" test -s "$root/usr/lib/udev/rules.d/90-peaclaw.rules"
group=$(awk -F: '$1 == "peaclaw" { print $3 }' "$root/etc/group")
check "the service may read /etc/peaclaw and not write it" test "$(stat -c '%a %u %g' "$root/etc/peaclaw")" = "2750 0 $group"

(umask 027 && echo 'timezone = "Europe/Berlin"' >"$root/etc/peaclaw/peaclaw.toml")
mkdir -p "$root/var/lib/peaclaw/workspace"
echo "Likes peas." >"$root/var/lib/peaclaw/workspace/MEMORY.md"
before=$(owners_data)

dpkg-deb --raw-extract "$package" "$work/newer"
sed -i 's/^Version: .*/&+1/' "$work/newer/DEBIAN/control"
dpkg-deb --build "$work/newer" "$work/newer.deb" >/dev/null
rm "$enabled"
run_dpkg --install "$work/newer.deb"
check "an upgrade keeps the data" test "$(owners_data)" = "$before"
check "an upgrade leaves a disabled service disabled" test ! -L "$enabled"

run_dpkg --remove peaclaw
check "removal takes the program" test ! -e "$root/usr/bin/peaclaw"
check "removal takes the devices" test ! -e "$root/dev/peaclaw"
check "removal keeps the data" test "$(owners_data)" = "$before"

run_dpkg --purge peaclaw
check "a purge keeps the data" test "$(owners_data)" = "$before"
