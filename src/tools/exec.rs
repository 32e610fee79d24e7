//! `exec`: a shell command, confined unless an owner lets that very command out.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::execution::{Ending, Execution, Run, Source};
use super::family::sharing;
use super::policy::{Policy, Verdict};
use super::protected_script::{self, Reach};
use super::{
    Answer, Approval, Call, Failure, Host, Outcome, Plan, Provenance, Question, Tool, ToolRequest, allowlist, gate,
    shell,
};
use crate::config::{Ask, Live, Privilege, Settings};
use crate::host::hardware::Hardware;
use crate::net::Target;
use crate::sandbox::{Command, Devices, Egress, Exit};
use crate::types::arguments::{Pairs, arguments};
use crate::types::{LocalFuture, Permit, Rights, redact, text};

pub const TOOLS: &[Tool] = &[EXEC];

const EXEC: Tool = Tool::new::<Exec>("exec", "Run a shell command in the sandboxed workspace. timeout is in seconds. A long command moves to the background; you are told when it ends. elevated asks the owner to run it unsandboxed.").on_nodes();

arguments! {
    pub struct Exec {
        pub command | cmd: String,
        pub workdir | cwd: Option<String>,
        timeout: Option<u64>,
        background: bool,
        pub elevated: bool,
    } rare {
        pub env: Pairs,
        yield_ms: Option<u64>,
    }
}

/// How long a command keeps its chat waiting, unless the model says otherwise.
const DEFAULT_YIELD: Duration = Duration::from_secs(60);
/// The most that the model may ask for, unless the default is longer.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// After this many refusals, a command stops asking.
const MAX_REFUSED_HOSTS: usize = 3;
const WRITES_MASK: &str = "Not run: it would write [redacted], which is only how a key is shown to you. Change other \
    lines with edit or sed, and copy with cp. If you mean the word itself, use write.";

impl ToolRequest for Exec {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let (timeout, patience) = timing(call, &self)?;
        let Self { command: script, workdir, env, elevated, .. } = self;
        if script.trim().is_empty() || script.contains('\0') {
            return Err("`command` is empty, or holds a NUL.".into());
        }
        if script.contains(redact::MASK) && (script.contains('>') || script.contains("<<")) {
            return Err(WRITES_MASK.into());
        }
        if !call.policy.runs_apart() {
            call.changes.expect_anywhere();
        }
        let mut command = Command {
            script: script.clone(),
            workdir: workdir.filter(|dir| !dir.is_empty()),
            env,
            elevated,
            // A command that reads its input by mistake should see the end of it, and not hang.
            stdin: patience.is_some_and(|patience| patience < timeout) && !elevated,
            egress: None,
            tmp_in_memory: call.host.spares_disk(),
            devices: if call.caller.rights == Rights::Owner { Devices::Owners } else { Devices::None },
            ..Command::default()
        };
        let approval =
            if elevated { Some(elevation(call, &mut command)?) } else { confined_approval(call, &mut command)? };
        let (approval, reach) = protected_script::take_over(call, &script, &mut command, approval)?;
        sharing::admit_command(call, reach.is_sealed)?;
        Ok(Plan { approval, ..Plan::change(run(call, script, command, reach, timeout, patience)) })
    }
}

/// How long a command may run, and how long it keeps its chat waiting if the model has said so.
pub fn timing(call: &Call, exec: &Exec) -> Result<(Duration, Option<Duration>), Failure> {
    let longest = call.settings.exec.timeout.max(MAX_TIMEOUT);
    let timeout = exec.timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    let timeout = timeout.map_or(call.settings.exec.timeout, |timeout| timeout.min(longest));
    let background = exec.background;
    let patience = if background { Some(Duration::ZERO) } else { exec.yield_ms.map(Duration::from_millis) };
    if background && !call.policy.allows("process") {
        return Err("Background commands need the `process` tool, which is not allowed here.".into());
    }
    if background && !call.tools.background.has_room(call.caller.rights) {
        return Err("Too many background commands are running. Wait for one, or kill one with `process`.".into());
    }
    Ok((timeout, patience))
}

/// The rule by which commands are asked about, if there is one.
pub fn ask_rule(call: &Call) -> Option<String> {
    match call.policy.verdict(&EXEC) {
        Verdict::Ask(rule) | Verdict::Deny(rule) => Some(rule),
        Verdict::Allow => (call.settings.exec.ask != Ask::Off).then(|| "exec.ask".to_owned()),
    }
}

fn confined_approval(call: &Call, command: &mut Command) -> Result<Option<Approval>, Failure> {
    let shown = shown(command)?;
    let Some(mut rule) = ask_rule(call) else { return Ok(None) };
    let mut review = allowlist::review(&command.script, call.settings);
    if !command.env.is_empty() {
        review = allowlist::Review { miss: Some("it sets variables".to_owned()), repeatable: false };
    }
    let on_miss = call.settings.exec.ask == Ask::OnMiss && call.policy.verdict(&EXEC) == Verdict::Allow;
    let covered = on_miss && review.miss.is_none();
    if covered || review.repeatable {
        // It can run with nobody looking, so nothing in the model's own `bin` may stand in for its programs.
        command.script = format!("PATH={}; {}", allowlist::system_path(), command.script);
    }
    if let Some(miss) = review.miss.filter(|_| on_miss) {
        rule = format!("{rule} ({miss})");
    }
    Ok((!covered).then(|| Approval::new(Permit::Command(shown), &rule).rememberable(review.repeatable)))
}

fn elevation(call: &Call, command: &mut Command) -> Result<Approval, Failure> {
    if !call.settings.exec.elevated {
        let reason =
            "commands may not leave the sandbox. Run it without `elevated`, or tell the owner of that setting.";
        return Err(Failure::refused("exec.elevated", reason));
    }
    if !call.policy.grants(Privilege::Elevated) {
        return Err(Failure::refused("tools.guests.grant", "a guest's commands may not leave the sandbox."));
    }
    if !command.env.is_empty() {
        return Err(Failure::refused(
            "exec.elevated",
            "an elevated command takes no `env`. Set variables in the command.",
        ));
    }
    // Python, git and make load what lies in their folder, so the workspace is never that without the owner seeing it.
    let folder = command.workdir.as_ref().map(|folder| call.settings.workspace_dir().join(folder));
    command.workdir = Some(folder.map_or("/".to_owned(), |folder| folder.to_string_lossy().into_owned()));
    Ok(Approval::new(Permit::Elevated(shown(command)?), "exec.elevated"))
}

/// The command as an owner sees it: one script with the same effect as the command and its settings.
fn shown(command: &Command) -> Result<String, Failure> {
    let workdir = command.workdir.as_ref().filter(|dir| *dir != ".");
    let mut shown = workdir.map(|dir| format!("cd {}\n", shell::quote(dir))).unwrap_or_default();
    for (name, value) in &command.env {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(format!("`{}` is not a variable's name.", text::line(name, 60)).into());
        }
        shown += &format!("export {name}={}\n", shell::quote(value));
    }
    Ok(shown + &command.script)
}

async fn run(
    call: &Call<'_>,
    script: String,
    mut command: Command,
    reach: Reach,
    timeout: Duration,
    patience: Option<Duration>,
) -> Outcome {
    let execution = Rc::new(Execution::new(&script, call.caller));
    if command.elevated {
        let (session, sender) = (call.caller.session.as_str(), &call.caller.sender.id);
        let command = redact::scrub(&shown(&command)?);
        tracing::warn!(audit = "elevated", session, sender, command, "running a command outside the sandbox");
    }
    if !command.elevated && call.caller.rights == Rights::Owner {
        command.env.extend(crate::skills::keys_for(call.settings, &shown(&command)?));
    }
    if call.host.is_trial() {
        command.env.push(("PEACLAW_TRIAL".to_owned(), "1".to_owned()));
    }
    if reach.shows_strangers_text == Some(true) {
        call.provenance().add_strangers_text();
    }
    let asker = Rc::new(HostAsker {
        execution: execution.clone(),
        host: call.host.clone(),
        script,
        reach,
        provenance: call.provenance(),
        _running: call.tools.commands.clone(),
        may_ask: call.policy.grants(Privilege::Hosts) || call.policy.runs_apart(),
        refused: Cell::new(0),
        unanswered: Cell::new(false),
    });
    command.egress = Some(asker.clone());
    let apart = call.policy.runs_apart().then(|| sharing::sandbox_apart(call, &mut command));
    if apart.is_none() {
        command.covered = call.tools.members_folders(call.caller);
    }
    let live = &call.tools.live;
    let hardware = if command.devices == Devices::Owners { live.get().exec.hardware.clone() } else { Vec::new() };
    let mut running = apart.as_ref().unwrap_or(&call.tools.sandbox).spawn(command).await?;
    call.changes.follow(running.supervisor());
    if let Some(stdin) = running.take_stdin() {
        *execution.stdin.lock().await = Some(Box::pin(stdin));
    }
    let mut run = Run::new(execution, Source::Here(Box::new(running)), timeout);
    if !hardware.is_empty() {
        run.loses_grant = Box::pin(taken_back(live.clone(), hardware));
    }
    attend(call, run, patience, &asker.unanswered).await
}

/// Nothing else closes a device that a command has open.
async fn taken_back(settings: Live, granted: Vec<Hardware>) {
    while granted.iter().all(|kind| settings.get().exec.hardware.contains(kind)) {
        settings.replaced().await;
    }
}

/// Waits for a command's end, or moves it to the background. `unanswered` says that it waits for a host.
pub async fn attend(call: &Call<'_>, mut run: Run, patience: Option<Duration>, unanswered: &Cell<bool>) -> Outcome {
    let execution = run.execution.clone();
    if call.host.compares_output() {
        execution.unread.replace(super::output::Output::to_compare(call.room));
    }
    let early = tokio::select! {
        biased;
        ending = run.finish() => Some(ending),
        () = execution.clock.reaches(patience.unwrap_or(DEFAULT_YIELD)) => None,
    };
    let ending = match early {
        Some(ending) => ending,
        None if call.policy.allows("process") && call.tools.background.has_room(call.caller.rights) => {
            call.tools.background.adopt(run, call.host.clone(), call.changes.take_recording());
            let note = format!("Running in the background, sessionId {}. You will be told when it ends.", execution.id);
            return Ok(execution.report(&note, call.room));
        }
        None => {
            execution.stdin.lock().await.take();
            run.finish().await
        }
    };
    if unanswered.get() {
        execution
            .record("[It ended while the owner was still being asked to allow a host. Say so, and wait for them.]\n");
    }
    if ending == Ending::Exited(Exit::Code(1)) && execution.log.borrow().show(usize::MAX).is_empty() {
        return Err(Failure::FoundNothing);
    }
    let report =
        execution.report(&if ending == Ending::Succeeded { String::new() } else { ending.to_string() }, call.room);
    match ending {
        Ending::Succeeded => Ok(report),
        Ending::TimedOut(_) => Err(Failure::TimedOut(report)),
        Ending::Exited(_) | Ending::FailedOnNode(_) | Ending::Killed | Ending::LostGrant => Err(Failure::Error(report)),
    }
}

/// Puts one command's connections to unlisted hosts before an owner.
struct HostAsker {
    execution: Rc<Execution>,
    host: Rc<dyn Host>,
    script: String,
    /// For this command alone.
    reach: Reach,
    provenance: Provenance,
    _running: Rc<()>,
    may_ask: bool,
    refused: Cell<usize>,
    unanswered: Cell<bool>,
}

impl Egress for HostAsker {
    fn allow(&self, host: &str, port: u16) -> LocalFuture<'_, bool> {
        if self.reach.hosts.iter().any(|rule| rule.matches(host, port)) {
            return Box::pin(async { true });
        }
        let place = format!("{host}:{port}");
        let permit = Permit::Host { host: host.to_owned(), port };
        Box::pin(async move {
            let Some(reason) = self.refusal(permit).await else { return true };
            gate::audit_refusal(&self.execution.caller, EXEC.name, "exec.allow_hosts", &place);
            self.execution.record(&format!("[Connection to {place} refused by exec.allow_hosts: {reason}.]\n"));
            false
        })
    }

    fn connects(&self, target: &Target) {
        self.provenance.sent_to(&target.host);
        if self.reach.shows_strangers_text.is_none() && !target.is_at_home() {
            self.provenance.add_strangers_text();
        }
    }

    fn refused_private(&self, target: &Target) {
        gate::audit_refusal(&self.execution.caller, EXEC.name, "private addresses", &target.to_string());
    }
}

impl HostAsker {
    async fn refusal(&self, permit: Permit) -> Option<&'static str> {
        if !self.may_ask {
            return Some("a guest's command cannot ask for other hosts");
        }
        if self.refused.get() >= MAX_REFUSED_HOSTS {
            return Some("this command has been refused too often to ask again");
        }
        let _pause = self.execution.clock.pause();
        self.unanswered.set(true);
        let answer =
            self.host.ask(Question { command: Some(self.script.clone()), always: true, ..Question::new(permit) }).await;
        self.unanswered.set(false);
        let (why, _) = answer.refusal()?;
        // A scheduled job's refusals trouble nobody, and its owner wants the whole list.
        self.refused.set(self.refused.get() + usize::from(answer != Answer::Unattended));
        Some(why)
    }
}

pub fn explain(settings: &Settings, policy: &Policy) -> String {
    let asking = match settings.exec.ask {
        Ask::Off => "",
        Ask::OnMiss => " Those not on the allowlist ask an owner first (exec.ask).",
        Ask::Always => " Each asks an owner first (exec.ask).",
    };
    let hosts = if policy.grants(Privilege::Hosts) { "asks an owner" } else { "is refused" };
    let elevated = settings.exec.elevated && policy.grants(Privilege::Elevated);
    let elevated = if elevated { "asks an owner each time" } else { "is refused" };
    format!("Commands are confined.{asking} A host outside exec.allow_hosts {hosts}. Leaving the sandbox {elevated}.")
}
