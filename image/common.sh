# shellcheck shell=bash
# Shared by the scripts here: where things go, and how to get Debian's files.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
out=${IMAGE_DIR:-$here/../target/image}
mkdir -p "$out"
out=$(realpath "$out")
key_file=${IMAGE_KEY:-${XDG_CONFIG_HOME:-$HOME/.config}/peaclaw/update-key.pem}

suite=trixie
mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
sources="deb [signed-by=$keyring] $mirror $suite main non-free-firmware
deb [signed-by=$keyring] $mirror-security $suite-security main non-free-firmware"

die() {
    echo "error: $*" >&2
    exit 1
}

# need PROGRAM[:PACKAGE]...
# Installs the Debian package of each program that is missing. It has the program's name unless another is given.
need() {
    local pair missing=()
    for pair; do
        command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    { apt-get update -qq && apt-get install -qq --yes --no-remove --no-install-recommends "${missing[@]}"; } >&2 ||
        die "these Debian packages are needed: ${missing[*]}"
}

# lock FOLDER
# Waits until no other run is making the folder, and keeps them out until this shell and its children end.
lock() {
    local held
    exec {held}>"$1.lock"
    flock "$held"
}

# wipe FOLDER
# Removes it, unless something is mounted in it. rm's own check misses a bind mount from the same disk.
wipe() {
    local folder mounts target
    folder=$(realpath --canonicalize-missing "${1:?}")
    mounts=$(findmnt --raw --noheadings --output TARGET)
    while read -r target; do
        printf -v target %b "$target"
        [[ $target/ != "$folder"/* ]] || die "$target is mounted, so $folder is left as it is. Unmount it first"
    done <<<"$mounts"
    rm -rf --one-file-system "$folder"
}

# bootstrap FOLDER OPTION...
# Installs Debian. mmdebstrap mounts the host's /proc, /sys and /dev/shm in the folder, so it gets namespaces of its own:
# nobody else sees those mounts, and however it ends, they and its processes end with it.
bootstrap() {
    unshare --mount --propagation private --pid --mount-proc --kill-child \
        mmdebstrap --mode=root --variant=essential "${@:2}" "$suite" "$1" - <<<"$sources"
}

# extract SOURCES ARCH DIR PACKAGE...
# Unpacks the packages without their dependencies or scripts. A kernel's metapackage gives the kernel that it stands for.
extract() {
    local sources=$1 arch=$2 dir=$3 apt name deb
    shift 3
    apt=$(mktemp -d)
    mkdir -p "$apt/lists/partial" "$apt/none" "$dir"
    echo "$sources" >"$apt/sources.list"
    local options=(
        -q -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o APT::Sandbox::User=root
        -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$apt"
    )
    apt-get "${options[@]}" update --error-on=any
    for name; do
        if [[ $name == linux-image-* ]]; then
            name=$(apt-cache "${options[@]}" depends "$name" | awk '/Depends: linux-image/ && !seen++ { print $2 }')
        fi
        (cd "$apt" && apt-get "${options[@]}" download "$name")
    done
    for deb in "$apt"/*.deb; do
        dpkg-deb -x "$deb" "$dir"
    done
    rm -rf "$apt"
}

# unpack ARCH DIR KERNEL PACKAGE...
# The same from our suite, without the modules in unused-modules.txt.
unpack() {
    local dir=$2
    extract "$sources" "$@"
    ln -s usr/lib "$dir/lib"
    (cd "$dir"/usr/lib/modules/*/kernel && grep -v '^#' "$here/unused-modules.txt" | xargs rm -rf)
    depmod --basedir "$dir" "$(ls "$dir/usr/lib/modules")"
}

# copy_modules UNPACKED FOLDER MODULE...
# Copies the modules and those that they need, named so that they sort in the order to load them.
copy_modules() {
    local unpacked=$1 folder=$2 number=10 files file
    shift 2
    mkdir -p "$folder"
    files=$(modprobe --config /dev/null --dirname "$unpacked" --set-version "$(ls "$unpacked/usr/lib/modules")" --show-depends --all "$@")
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' <<<"$files" | while read -r file; do
        xz --decompress --stdout "$file" >"$folder/$number-$(basename "$file" .xz)"
        number=$((number + 1))
    done
}

# pack_initramfs FOLDER
pack_initramfs() {
    (cd "$1" && find . | cpio --quiet --create --format=newc --owner=0:0 | gzip)
}

# assert_confinement KERNEL_CONFIG
assert_confinement() {
    local line
    for line in 'CONFIG_SECURITY_LANDLOCK=y' 'CONFIG_LSM=".*landlock.*"' 'CONFIG_SECCOMP_FILTER=y' 'CONFIG_MEMCG=y'; do
        grep -qx "$line" "$1" || die "this kernel cannot confine commands: $1 lacks $line"
    done
}

# unpack_firmware DIR
# Debian 13's, of April 2024, does not start newer Pi 4 boards, and no update reaches the boot partition.
unpack_firmware() {
    extract "deb [signed-by=$keyring] $mirror forky non-free-firmware" arm64 "$1" raspi-firmware
}

# assert_new_firmware FOLDER
assert_new_firmware() {
    local file built oldest=2026-02-01
    for file in "$1"/start{,4}.elf; do
        built=$(grep -aoP -m 1 'VC_BUILD_ID_TIME: \K[A-Z][a-z]{2} +\d+ \d{4}' "$file") || die "$file does not say when it was built"
        (($(date -d "$built" +%s) >= $(date -d $oldest +%s))) ||
            die "$file is of $built. Firmware from before $oldest may not start newer boards: delete $out/base and build again"
    done
}

# Devices would refuse the bundles of a new key, and get Debian's fixes only from a fresh base.
assert_fit_to_release() {
    [[ -e $key_file ]] ||
        die "$key_file is missing. Set IMAGE_KEY to the key of earlier releases. For a first one, 'just kit' makes a key"
    [[ ! $(find "$out/base/inputs" -mtime +6 2>/dev/null) ]] || die "$out/base holds a Debian that is a week old or more. Delete it"
}

# signing_key: prints the path of the builder's private key, which is made on first use.
signing_key() {
    if [[ ! -e $key_file ]]; then
        (umask 077 && mkdir -p "$(dirname "$key_file")" && openssl genpkey -algorithm ed25519 -out "$key_file")
        echo "Made the signing key $key_file. Keep it: devices take only the updates that it signs." >&2
    fi
    echo "$key_file"
}

release_version() {
    local version=${IMAGE_VERSION:-$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/../Cargo.toml")}
    [[ $version =~ ^[0-9]+(\.[0-9]+)*$ ]] || die "the version must be numbers and dots, not $version"
    echo "$version"
}

# describe_release BOARD VERSION: prints release.json, which tells a device what it is and whose updates it takes.
describe_release() {
    local key
    key=$(openssl pkey -in "$(signing_key)" -pubout -outform DER | tail -c 32 | od -An -v -tx1 | tr -d ' \n')
    echo "{\"board\": \"$1\", \"version\": \"$2\", \"key\": \"$key\"}"
}
