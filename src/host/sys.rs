//! The system calls that no safe wrapper offers. All of the program's `unsafe` is in this file.
#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc::{self, c_long};
use nix::sys::socket::{self, ControlMessageOwned, MsgFlags};
use nix::unistd::{ForkResult, Pid};

fn checked(result: c_long) -> io::Result<()> {
    Ok(Errno::result(result).map(drop)?)
}

/// Returns the child's id in the parent and `None` in the child. For the sandbox launcher only, which has one thread.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the launcher is dispatched first in `main` and starts no thread, so the child inherits no held lock.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// Makes sure that only standard input, output and error outlive the next `exec`.
pub fn close_others_on_exec() -> io::Result<()> {
    const CLOSE_RANGE_CLOEXEC: u32 = 4;
    // SAFETY: takes only integers, and closes nothing now, so every `OwnedFd` stays valid.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, CLOSE_RANGE_CLOEXEC) })
}

/// Empties the effective, permitted and inheritable capability sets, and with them the ambient one.
pub fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let sets = [0u32; 6];
    // SAFETY: the arrays have the layout of a capability header and of the two data records that version 3 reads.
    checked(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })
}

/// The Landlock ABI of the running kernel. ENOSYS means that it was not built, EOPNOTSUPP that it was not enabled.
pub fn landlock_abi() -> Result<u8, Errno> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory and creates no descriptor.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, ASK_VERSION) };
    Errno::result(abi).map(|abi| u8::try_from(abi).unwrap_or(u8::MAX))
}

pub const MOUNT_READ_ONLY: u64 = 1;
pub const MOUNT_NO_SUID: u64 = 2;
pub const MOUNT_NO_DEVICES: u64 = 4;

/// Adds `MOUNT_*` restrictions to the mount whose root is `mount`, and to those below it if `recursive`.
pub fn restrict_mount(mount: BorrowedFd, restrictions: u64, recursive: bool) -> io::Result<()> {
    const AT_RECURSIVE: libc::c_int = 0x8000;
    let flags = libc::AT_EMPTY_PATH | if recursive { AT_RECURSIVE } else { 0 };
    let attributes = [restrictions, 0, 0, 0];
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&attributes));
    // SAFETY: the path is a C string, and `attributes` has the layout of `struct mount_attr`, whose size is passed.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, attributes.as_ptr(), size) })
}

/// Brings up the loopback interface of the network namespace that `socket` was made in.
pub fn raise_loopback(socket: BorrowedFd) -> io::Result<()> {
    #[repr(C, align(8))]
    struct InterfaceRequest {
        name: [u8; 16],
        flags: libc::c_short,
        rest: [u8; 22],
    }
    const SET_FLAGS: u32 = 0x8914;
    let request = InterfaceRequest { name: *b"lo\0\0\0\0\0\0\0\0\0\0\0\0\0\0", flags: 1, rest: [0; 22] };
    // SAFETY: `request` starts as `struct ifreq` does and is at least as large on every target. It is only read.
    checked(unsafe { libc::syscall(libc::SYS_ioctl, socket.as_raw_fd(), SET_FLAGS, &raw const request) })
}

/// Reads from a unix socket, and takes the descriptor that came with the bytes, if any.
pub fn receive_with_descriptor(socket: BorrowedFd, buffer: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(buffer)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message = socket::recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    let mut received = None;
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = control {
            for descriptor in descriptors {
                // SAFETY: the kernel has just opened this descriptor for us, so nothing else owns it.
                received = Some(unsafe { OwnedFd::from_raw_fd(descriptor) });
            }
        }
    }
    Ok((message.bytes, received))
}
