//! The real binary in a folder of its own, between a fake Telegram and a fake model.

use std::cell::RefCell;
use std::fs::{self, File, Permissions};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Model, Reply, Request, Scheme, Sent, TEST_ROOT, TOKEN, Telegram, wait, wait_for, wait_until};

/// The one user in `allow_from`.
pub const OWNER: i64 = 1001;
pub const STRANGER: i64 = 2002;
/// The one chat in `groups`.
pub const GROUP: i64 = -4001;
pub const MODEL_KEY: &str = "simulated-model-key-0001";

/// When dropped, it kills the gateway, and fails the test if either service had to refuse a malformed request.
pub struct Rig {
    pub telegram: Telegram,
    pub model: Model,
    /// What is started from now on.
    pub binary: RefCell<PathBuf>,
    folder: TempDir,
    settings: RefCell<Value>,
    env: Vec<(String, String)>,
    gateway: RefCell<Option<Child>>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }
}

impl Default for Rig {
    fn default() -> Self {
        Self::new()
    }
}

/// Setting up. The model is `sim/sim`, over the OpenAI API unless changed.
impl Rig {
    pub fn new() -> Self {
        Self::over(Scheme::Http)
    }

    pub fn over(scheme: Scheme) -> Self {
        // Under root, commands run as another user, who must be able to get to the workspace.
        let folder = TempDir::with_prefix("peaclaw-").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(folder.path().join("home")).unwrap();
        let telegram = Telegram::new(scheme);
        let settings = RefCell::new(json!({
            "state_dir": folder.path().join("state"),
            "agent": {"model": "sim/sim"},
            "providers": {"sim": {"api_key": MODEL_KEY}},
            "telegram": {"token": TOKEN, "api_root": telegram.server.url, "allow_from": [OWNER], "groups": [GROUP]},
        }));
        // A preview appears only when a turn is slow, which on a busy machine is any turn. Its own tests turn it on.
        settings.borrow_mut()["telegram"]["preview"] = false.into();
        let model = Model::new(scheme);
        let binary = RefCell::new(env!("CARGO_BIN_EXE_peaclaw").into());
        let mut rig = Self { telegram, model, binary, folder, settings, env: Vec::new(), gateway: RefCell::new(None) };
        if scheme == Scheme::Https {
            let root = rig.path("root.pem");
            fs::write(&root, TEST_ROOT).unwrap();
            rig = rig.with_env("SSL_CERT_FILE", root.to_str().unwrap());
        }
        rig.with_api(Api::OpenAi)
    }

    /// Merges TOML into the settings, key by key.
    pub fn with(self, toml: &str) -> Self {
        self.configure(toml);
        self
    }

    /// Removes a top-level key or section of the settings.
    pub fn without(self, key: &str) -> Self {
        self.settings.borrow_mut().as_object_mut().unwrap().remove(key);
        self.with("")
    }

    pub fn with_api(self, api: Api) -> Self {
        let (api, path) = match api {
            Api::OpenAi => ("openai", "/v1"),
            Api::Responses => ("openai-responses", "/v1"),
            Api::Anthropic => ("anthropic", ""),
        };
        let toml = format!("[providers.sim]\napi = '{api}'\nbase_url = '{}{path}'", self.model.server.url);
        self.with(&toml)
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn with_brain(self, brain: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        self.model.set_brain(brain);
        self
    }

    pub fn with_clerk(self, clerk: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        self.model.set_clerk(clerk);
        self
    }

    #[track_caller]
    pub fn started(self) -> Self {
        self.start();
        self
    }

    /// Like `with`, at any time. The file is replaced in one step.
    pub fn configure(&self, toml: &str) {
        let mut settings = self.settings.borrow_mut();
        merge(&mut settings, toml::from_str(toml).unwrap());
        let draft = self.path("peaclaw.toml.new");
        fs::write(&draft, section(&settings, "")).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o600)).unwrap();
        fs::rename(draft, self.settings_path()).unwrap();
    }
}

/// Files.
impl Rig {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn settings_path(&self) -> PathBuf {
        self.path("peaclaw.toml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.path("state")
    }

    pub fn workspace(&self) -> PathBuf {
        self.path("state/workspace")
    }

    /// Writes a file in the workspace, as the workspace's owner would.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.workspace().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        let owner = fs::metadata(self.workspace()).unwrap();
        for made in path.ancestors().take(Path::new(name).components().count()) {
            chown(made, Some(owner.uid()), Some(owner.gid())).unwrap();
        }
    }

    /// A file in the workspace, if it exists.
    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.workspace().join(name)).ok()
    }

    /// What every run of the gateway has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("gateway.log")).unwrap_or_default()).into_owned()
    }
}

/// Processes.
impl Rig {
    /// The binary with our settings and a clean environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&*self.binary.borrow());
        command.args(args).current_dir(&self.folder).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.path("home")).env("TZ", "UTC");
        command.env("PEACLAW_CONFIG", self.settings_path()).envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Output {
        self.cli_with_input(args, "")
    }

    #[track_caller]
    pub fn cli_with_input(&self, args: &[&str], input: &str) -> Output {
        // Files, since a full pipe would stall the command.
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let mut command = self.command(args);
        command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let mut child = command.spawn().unwrap();
        let ended = wait::poll(|| child.try_wait().unwrap()).is_some();
        child.kill().unwrap();
        let output = Output { code: child.wait().unwrap().code(), stdout: contents(stdout), stderr: contents(stderr) };
        assert!(ended, "{args:?} never ended: {output:#?}");
        output
    }

    /// Starts the gateway and waits for its first poll.
    #[track_caller]
    pub fn start(&self) {
        let polls = || self.telegram.calls("getUpdates");
        let earlier = self.telegram.server.connections();
        self.spawn();
        wait_until(|| {
            let polled = polls().iter().any(|poll| poll.connection >= earlier);
            assert!(polled || self.running(), "the gateway ended before it polled");
            polled
        });
    }

    /// Starts the gateway without waiting for it.
    pub fn spawn(&self) {
        self.spawn_as("run");
    }

    /// Starts a command that keeps running, in the gateway's place.
    pub fn spawn_as(&self, name: &str) {
        assert!(!self.running(), "the gateway is running already");
        let log = File::options().create(true).append(true).open(self.path("gateway.log")).unwrap();
        let mut command = self.command(&[name]);
        self.gateway.replace(Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()));
    }

    pub fn running(&self) -> bool {
        self.gateway.borrow_mut().as_mut().is_some_and(|child| child.try_wait().unwrap().is_none())
    }

    pub fn pid(&self) -> u32 {
        self.gateway.borrow().as_ref().expect("the gateway was never started").id()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        assert!(self.running(), "the gateway has ended");
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        wait_for(|| self.gateway.borrow_mut().as_mut()?.try_wait().unwrap())
    }

    /// SIGTERM.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait_exit()
    }

    /// SIGKILL.
    pub fn kill(&self) {
        if let Some(child) = self.gateway.borrow_mut().as_mut() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// SIGKILL, then a new start.
    #[track_caller]
    pub fn restart(&self) {
        self.kill();
        self.start();
    }
}

/// Chatting.
impl Rig {
    /// A private message from the user `chat`.
    pub fn say(&self, chat: i64, text: &str) {
        self.telegram.say(chat, text);
    }

    /// The first message in `chat` that shows `fragment`, once there is one.
    #[track_caller]
    pub fn expect(&self, chat: i64, fragment: &str) -> Sent {
        self.telegram.expect(chat, fragment)
    }

    /// Says `text`, and returns the next message in that chat.
    #[track_caller]
    pub fn ask(&self, chat: i64, text: &str) -> Sent {
        let id = self.telegram.say(chat, text);
        wait_for(|| self.telegram.sent().into_iter().find(|sent| sent.chat == chat && sent.id > id))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
        let refused = [self.telegram.take_refused(), self.model.take_refused()].concat();
        if std::thread::panicking() || !refused.is_empty() {
            eprintln!("--- The gateway's log\n{}--- The chats", self.log());
            self.telegram.sent().iter().for_each(|sent| eprintln!("{}: {:.300}", sent.chat, sent.text));
            eprintln!("--- Refused requests\n{}", refused.join("\n"));
            assert!(std::thread::panicking(), "a service refused a malformed request");
        }
    }
}

fn contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn merge(base: &mut Value, extra: Value) {
    match extra {
        Value::Object(table) if base.is_object() => {
            table.into_iter().for_each(|(key, value)| merge(&mut base[key], value));
        }
        _ => *base = extra,
    }
}

/// A table as TOML: its own keys, then a section for each table in it.
fn section(table: &Value, prefix: &str) -> String {
    let (mut keys, mut sections) = (String::new(), String::new());
    for (key, value) in table.as_object().unwrap() {
        let bare = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let key = if bare { key.clone() } else { format!("{key:?}") };
        if value.is_object() {
            sections += &format!("\n[{prefix}{key}]\n{}", section(value, &format!("{prefix}{key}.")));
        } else {
            keys += &format!("{key} = {}\n", inline(value));
        }
    }
    keys + &sections
}

fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(table) => {
            let pairs: Vec<_> = table.iter().map(|(key, value)| format!("{key:?} = {}", inline(value))).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
        _ => value.to_string(),
    }
}
