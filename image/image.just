[private]
appliance_binary := "target/dist/peaclaw-aarch64-unknown-linux-musl"

[private]
image-system: (dist "aarch64-unknown-linux-musl")
    image/system.sh {{ appliance_binary }} "${IMAGE_DIR:-target/image}/system"

# Build the flashable image for the Pi 3, 4 and Zero 2 W into target/image/ (needs root)
image: image-system
    image/card.sh "${IMAGE_DIR:-target/image}/system"

# Build and sign an update for devices that run the image (needs root)
bundle: image-system
    image/bundle.sh "${IMAGE_DIR:-target/image}/system"

# Build the kit for Raspberry Pi OS, and its signed updates, into target/image/
kit: (dist "aarch64-unknown-linux-musl" "arm-unknown-linux-musleabihf")
    image/kit.sh arm64={{ appliance_binary }} armhf=target/dist/peaclaw-arm-unknown-linux-musleabihf

# Build and sign everything that is published, into target/publish/ (needs root). IMAGE_URL says where it will be
release: fit-to-release deb image bundle kit
    cross/release.sh target/dist target/publish

[private]
fit-to-release:
    @[[ ${IMAGE_URL:-} == http* ]] || { echo "error: set IMAGE_URL to the web folder that will hold the release" >&2; exit 1; }
    @[[ ! ${IMAGE_VERSION:-} ]] || { echo "error: unset IMAGE_VERSION. A release has the version in Cargo.toml" >&2; exit 1; }
    @source image/common.sh && assert_fit_to_release

# Take the image through its life, an upgrade and a restore under QEMU (needs root; slow). Parts: life, upgrade, restore, actions
image-test *parts: image
    image/test/run.sh {{ appliance_binary }} "$@"

# Show that both 32-bit ARM binaries confine commands, under a 32-bit kernel in QEMU
arm32-test: (dist "arm-unknown-linux-musleabihf" "armv7-unknown-linux-musleabihf")
    image/test/arm32.sh target/dist/peaclaw-{arm,armv7}-unknown-linux-musleabihf
