//! How much a command may use: a cgroup of its own where there is one to be had, and resource limits for the rest.

use std::fs;
use std::path::PathBuf;

use nix::libc::rlim_t;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::{Outcome, Step, remains};
use crate::sandbox::plan::Limits;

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
        let cgroup = Cgroup(remains::claim(&delegation.path, &|stale| drop(Cgroup(stale.to_owned()))));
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

/// `counted_alone`: the command has its own user namespace, within which the kernel counts its processes.
pub fn apply(limits: &Limits, counted_alone: bool) -> Outcome {
    lower(Resource::RLIMIT_CORE, 0)?;
    lower(Resource::RLIMIT_NOFILE, OPEN_FILES)?;
    lower(Resource::RLIMIT_FSIZE, limits.file_bytes)?;
    if !limits.cgroup.as_ref().is_some_and(|cgroup| cgroup.memory) {
        // Not RLIMIT_AS: runtimes reserve far more address space than they use.
        lower(Resource::RLIMIT_DATA, limits.memory_bytes)?;
    }
    if !limits.cgroup.as_ref().is_some_and(|cgroup| cgroup.pids) {
        let others = if counted_alone { 0 } else { threads_on_the_host()? };
        lower(Resource::RLIMIT_NPROC, others + limits.processes)?;
    }
    Ok(())
}

/// An upper bound on the threads that the user has already, all of which count against the limit.
fn threads_on_the_host() -> Outcome<u64> {
    let load = fs::read_to_string("/proc/loadavg").step("read /proc/loadavg")?;
    let total = load.split_once('/').and_then(|(_, rest)| rest.split(' ').next());
    total.unwrap_or_default().parse().step("count the host's threads")
}

fn lower(resource: Resource, limit: u64) -> Outcome {
    let (soft, hard) = getrlimit(resource).step("read a resource limit")?;
    let limit = rlim_t::try_from(limit).unwrap_or(rlim_t::MAX);
    setrlimit(resource, soft.min(limit), hard.min(limit)).step("set a resource limit")
}
