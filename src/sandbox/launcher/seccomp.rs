//! The system calls that a command is refused. It is a deny-list that answers with errors, since commands are arbitrary
//! programs, and most of them cope with an error.

use nix::libc::{self, c_int, c_long, *};
use seccompiler::sock_filter as Instruction;

use super::{Outcome, Step};
use crate::sandbox::plan::Confinement;
use {Applies::*, Test::*};

/// `calls` fail with `errno` if all the tests hold.
struct Refusal {
    applies: Applies,
    calls: &'static [c_long],
    tests: &'static [Test],
    errno: c_int,
}

#[derive(Clone, Copy)]
enum Applies {
    Always,
    /// Without namespaces: the command shares processes, IPC and the network with the host.
    OnHost,
    /// On the host, and without the proxy.
    Offline,
}

/// A test of one argument, by position. Only its low 32 bits count, as in the kernel for each argument tested here.
enum Test {
    Is(u32, c_int),
    IsNot(u32, c_int),
    HasAny(u32, c_int),
    /// The socket type, without the flags that share its argument.
    TypeIsNot(c_int),
}

const fn refuse(applies: Applies, calls: &'static [c_long], tests: &'static [Test], errno: c_int) -> Refusal {
    Refusal { applies, calls, tests, errno }
}

// Calls from 424 up have the same number everywhere.
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
/// Later calls, and x32's, whose numbers have a high bit set, do not exist until someone has reviewed them.
const HIGHEST_REVIEWED: u32 = 466;
/// The 32-bit form of `semtimedop`. Elsewhere the number is unused.
const SEMTIMEDOP_TIME64: c_long = 420;
// The same on each architecture below.
const TIOCSTI: c_int = 0x5412;
const TIOCLINUX: c_int = 0x541c;
const IOPRIO_WHO_PROCESS: c_int = 1;
const PRIO_PROCESS: c_int = 0;
const NEW_NAMESPACES: c_int =
    CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;

const REFUSALS: &[Refusal] = &[
    // Reaching into other processes.
    refuse(Always, &[SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev], &[], EPERM),
    refuse(Always, &[SYS_pidfd_getfd, SYS_process_madvise, SYS_kcmp], &[], EPERM),
    // Rearranging the file tree, by either mount API, or opening a file without a path.
    refuse(Always, &[SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_by_handle_at], &[], EPERM),
    refuse(Always, &[SYS_open_tree, SYS_move_mount, SYS_mount_setattr], &[], EPERM),
    refuse(Always, &[SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick], &[], EPERM),
    // A new user namespace would bring capabilities back.
    refuse(Always, &[SYS_unshare, SYS_setns], &[], EPERM),
    refuse(Always, &[SYS_clone], &[HasAny(0, NEW_NAMESPACES)], EPERM),
    // Its flags are behind a pointer. ENOSYS makes libc fall back on `clone`, where EPERM would break threads.
    refuse(Always, &[SYS_clone3], &[], ENOSYS),
    // It opens sockets out of this filter's sight.
    refuse(Always, &[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register], &[], ENOSYS),
    // Large parts of the kernel that ordinary work never needs, and its log.
    refuse(Always, &[SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog], &[], EPERM),
    refuse(Always, &[SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load], &[], EPERM),
    // The user's keyrings are shared with the gateway.
    refuse(Always, &[SYS_add_key, SYS_request_key, SYS_keyctl], &[], ENOSYS),
    // Landlock does not guard extended attributes, which hold access lists. This error makes `cp -a` carry on.
    refuse(Always, &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT], &[], EOPNOTSUPP),
    refuse(Always, &[SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT], &[], EOPNOTSUPP),
    // Typing into a terminal.
    refuse(Always, &[SYS_ioctl], &[Is(1, TIOCSTI)], EPERM),
    refuse(Always, &[SYS_ioctl], &[Is(1, TIOCLINUX)], EPERM),
    // Other families, such as vsock and Bluetooth, lead out of a network namespace.
    refuse(
        Always,
        &[SYS_socket, SYS_socketpair],
        &[IsNot(0, AF_UNIX), IsNot(0, AF_INET), IsNot(0, AF_INET6), IsNot(0, AF_NETLINK)],
        EAFNOSUPPORT,
    ),
    refuse(Always, &[SYS_socket], &[Is(0, AF_NETLINK), IsNot(2, NETLINK_ROUTE)], EPROTONOSUPPORT),
    // No network, and no unix socket by name, such as the gateway's own.
    refuse(Offline, &[SYS_socket], &[], EACCES),
    // Plain TCP only, which Landlock keeps to the proxy's port. UDP and MPTCP would pass it by.
    refuse(OnHost, &[SYS_socket], &[IsNot(0, AF_INET)], EACCES),
    refuse(OnHost, &[SYS_socket], &[TypeIsNot(SOCK_STREAM)], EACCES),
    refuse(OnHost, &[SYS_socket], &[IsNot(2, 0), IsNot(2, IPPROTO_TCP)], EACCES),
    // Two more ways past Landlock's port rules: listening without a bind, and connecting by sending.
    refuse(OnHost, &[SYS_listen], &[], EACCES),
    refuse(OnHost, &[SYS_sendto, SYS_sendmmsg], &[HasAny(3, MSG_FASTOPEN)], EOPNOTSUPP),
    refuse(OnHost, &[SYS_sendmsg], &[HasAny(2, MSG_FASTOPEN)], EOPNOTSUPP),
    // Event loops need pairs, but a datagram pair can send to any named socket.
    refuse(OnHost, &[SYS_socketpair], &[TypeIsNot(SOCK_STREAM), TypeIsNot(SOCK_SEQPACKET)], EACCES),
    // Starving the gateway, which may have the same user. A process may change only itself.
    refuse(OnHost, &[SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setattr], &[IsNot(0, 0)], EPERM),
    refuse(OnHost, &[SYS_sched_setscheduler, SYS_sched_setparam], &[IsNot(0, 0)], EPERM),
    refuse(OnHost, &[SYS_setpriority, SYS_ioprio_set], &[IsNot(1, 0)], EPERM),
    refuse(Always, &[SYS_setpriority], &[IsNot(0, PRIO_PROCESS)], EPERM),
    refuse(Always, &[SYS_ioprio_set], &[IsNot(0, IOPRIO_WHO_PROCESS)], EPERM),
    // The host's System V objects and message queues. ARM's EABI has no `ipc` or `socketcall` to hide them in.
    refuse(OnHost, &[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl], &[], ENOSYS),
    refuse(OnHost, &[SYS_semget, SYS_semop, SYS_semtimedop, SEMTIMEDOP_TIME64, SYS_semctl], &[], ENOSYS),
    refuse(OnHost, &[SYS_mq_open, SYS_mq_unlink], &[], ENOSYS),
];

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;
#[cfg(target_arch = "arm")]
const AUDIT_ARCH: u32 = 0x4000_0028;
#[cfg(target_arch = "riscv64")]
const AUDIT_ARCH: u32 = 0xc000_00f3;

// Offsets in `struct seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const fn argument(position: u32) -> u32 {
    16 + 8 * position
}

pub fn restrict(confinement: &Confinement) -> Outcome {
    seccompiler::apply_filter(&compile(confinement)).step("install the seccomp filter")
}

/// seccompiler's own compiler knows neither 32-bit ARM nor ranges of calls, and gives a filter only one errno.
fn compile(confinement: &Confinement) -> Vec<Instruction> {
    // Another architecture numbers its calls differently.
    let mut program = vec![load(ARCH), jump(BPF_JEQ, AUDIT_ARCH, 1, 0), answer(SECCOMP_RET_KILL_PROCESS), load(NUMBER)];
    if cfg!(target_arch = "arm") {
        // ARM's private calls, for caches and thread-local storage.
        program.extend([jump(BPF_JGE, 0xf_0001, 0, 2), jump(BPF_JGT, 0xf_0006, 1, 0), answer(SECCOMP_RET_ALLOW)]);
    }
    program.extend([jump(BPF_JGT, HIGHEST_REVIEWED, 0, 1), fail(ENOSYS)]);
    for refusal in REFUSALS {
        let applies = match refusal.applies {
            Always => true,
            OnHost => !confinement.namespaces,
            Offline => !confinement.namespaces && !confinement.proxy,
        };
        if applies {
            program.extend(refusal.compile());
        }
    }
    program.push(answer(SECCOMP_RET_ALLOW));
    program
}

impl Refusal {
    /// Built last instruction first, so that each jump knows how much there is to skip.
    fn compile(&self) -> impl Iterator<Item = Instruction> {
        let mut reversed = vec![fail(self.errno)];
        for test in self.tests {
            let rest = reversed.len() as u8;
            match *test {
                Is(position, value) => {
                    reversed.extend([jump(BPF_JEQ, value as u32, 0, rest), load(argument(position))])
                }
                IsNot(position, value) => {
                    reversed.extend([jump(BPF_JEQ, value as u32, rest, 0), load(argument(position))])
                }
                HasAny(position, bits) => {
                    reversed.extend([jump(BPF_JSET, bits as u32, 0, rest), load(argument(position))])
                }
                TypeIsNot(kind) => reversed.extend([jump(BPF_JEQ, kind as u32, rest, 0), mask(0xf), load(argument(1))]),
            }
        }
        let body = reversed.len() as u8;
        for (later_calls, call) in (0..).zip(self.calls) {
            reversed.push(jump(BPF_JEQ, *call as u32, later_calls, if later_calls == 0 { body } else { 0 }));
        }
        reversed.push(load(NUMBER));
        reversed.into_iter().rev()
    }
}

fn instruction(code: u32, k: u32) -> Instruction {
    Instruction { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> Instruction {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn mask(bits: u32) -> Instruction {
    instruction(BPF_ALU | BPF_AND | BPF_K, bits)
}

fn jump(comparison: u32, value: u32, skip_if_true: u8, skip_if_false: u8) -> Instruction {
    Instruction { jt: skip_if_true, jf: skip_if_false, ..instruction(BPF_JMP | comparison | BPF_K, value) }
}

fn answer(action: u32) -> Instruction {
    instruction(BPF_RET | BPF_K, action)
}

fn fail(errno: c_int) -> Instruction {
    answer(libc::SECCOMP_RET_ERRNO | errno as u32)
}
