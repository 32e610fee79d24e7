# The image for `cross build`, named in Cargo.toml. cross passes in its own image for the target.
ARG CROSS_BASE_IMAGE
FROM $CROSS_BASE_IMAGE

# Build scripts that the host or another image has compiled may need a newer glibc than this one's, so they are kept
# apart. /target is where cross mounts the target folder, and the finished binary keeps its place there.
ARG CROSS_DEB_ARCH
ENV CARGO_BUILD_BUILD_DIR=/target/cross/$CROSS_DEB_ARCH

# As in dist.sh: no unwind tables, and ARM files load on kernels with pages of up to 64 KiB.
ARG ARM_FLAGS="-C force-unwind-tables=no -C link-arg=-Wl,-z,max-page-size=65536"
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS="-C force-unwind-tables=no" \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_MUSL_RUSTFLAGS="$ARM_FLAGS" \
    CARGO_TARGET_ARMV7_UNKNOWN_LINUX_MUSLEABIHF_RUSTFLAGS="$ARM_FLAGS" \
    CARGO_TARGET_ARM_UNKNOWN_LINUX_MUSLEABIHF_RUSTFLAGS="$ARM_FLAGS"
