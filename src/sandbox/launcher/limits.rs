//! How much a command may use: a cgroup of its own where there is one to be had, and resource limits for the rest.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use nix::libc::rlim_t;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::{Outcome, Step, cleanup};
use crate::sandbox::plan::{Limits, User};

const OPEN_FILES: u64 = 4096;
const CPU_PERIOD_MICROSECONDS: u64 = 100_000;

/// When memory runs out, the kernel picks a command and not the gateway.
pub fn yield_to_gateway() -> Outcome {
    fs::write("/proc/self/oom_score_adj", "1000").step("mark the command as the first to be killed")
}

/// Removed when dropped.
pub struct Cgroup(PathBuf);

impl Cgroup {
    pub fn create(limits: &Limits) -> Outcome<Option<Cgroup>> {
        let Some(delegation) = &limits.cgroup else { return Ok(None) };
        let cgroup = Cgroup(cleanup::claim(&delegation.path, &|stale| drop(Cgroup(stale.to_owned()))));
        fs::create_dir_all(&cgroup.0).step("create the command's cgroup")?;
        if delegation.memory {
            cgroup.set("memory.max", &limits.memory_bytes.to_string())?;
            cgroup.set("memory.oom.group", "1")?;
            // Absent from a kernel without swap.
            if cgroup.0.join("memory.swap.max").exists() {
                cgroup.set("memory.swap.max", "0")?;
            }
        }
        if delegation.pids {
            cgroup.set("pids.max", &limits.processes.to_string())?;
        }
        if let Some(percent) = limits.cpu_percent.filter(|_| delegation.cpu) {
            let quota = CPU_PERIOD_MICROSECONDS * u64::from(percent) / 100;
            cgroup.set("cpu.max", &format!("{quota} {CPU_PERIOD_MICROSECONDS}"))?;
        }
        Ok(Some(cgroup))
    }

    pub fn join(&self) -> Outcome {
        self.set("cgroup.procs", "0")
    }

    /// Kills every member at once. Kernels before 5.14 cannot, and the supervisor's own sweep does the work.
    pub fn kill(&self) {
        let _ = self.set("cgroup.kill", "1");
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }

    fn set(&self, file: &str, value: &str) -> Outcome {
        fs::write(self.0.join(file), value).step(&format!("set {file}"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        self.kill();
        // One that is not empty yet is removed by the next command's supervisor.
        let _ = fs::remove_dir(&self.0);
    }
}

/// `threads`: those that count against the process limit without being the command's.
pub fn apply(limits: &Limits, threads: u64) -> Outcome {
    lower(Resource::RLIMIT_CORE, 0)?;
    lower(Resource::RLIMIT_NOFILE, OPEN_FILES)?;
    lower(Resource::RLIMIT_FSIZE, limits.file_bytes)?;
    if !limits.cgroup.as_ref().is_some_and(|cgroup| cgroup.memory) {
        // Not RLIMIT_AS: runtimes reserve far more address space than they use.
        lower(Resource::RLIMIT_DATA, limits.memory_bytes)?;
    }
    if !limits.cgroup.as_ref().is_some_and(|cgroup| cgroup.pids) {
        lower(Resource::RLIMIT_NPROC, threads + limits.processes)?;
    }
    Ok(())
}

/// How many threads the command's user has already.
pub fn threads_of(user: Option<&User>) -> u64 {
    let uid = user.map_or(nix::unistd::getuid().as_raw(), |user| user.uid);
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let tasks = processes.filter_map(|process| process.path().join("task").metadata().ok());
    // A folder has two links, and one more for each folder in it.
    tasks.filter(|tasks| tasks.uid() == uid).map(|tasks| tasks.nlink().saturating_sub(2)).sum()
}

fn lower(resource: Resource, limit: u64) -> Outcome {
    let (soft, hard) = getrlimit(resource).step("read a resource limit")?;
    let limit = rlim_t::try_from(limit).unwrap_or(rlim_t::MAX);
    setrlimit(resource, soft.min(limit), hard.min(limit)).step("set a resource limit")
}
