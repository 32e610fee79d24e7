//! The tools, as a model calls them. The model here does whatever a message says.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::mount::{MsFlags, mount, umount};

use crate::support::{BOT_NAME, GROUP, MODEL_KEY, OWNER, Reply, Request, Rig, STRANGER, Sent, Value, json};
use crate::support::{in_own_namespaces, wait_for, wait_until};

/// Makes the call that the newest message spells out, wherever in it the order stands.
pub fn obey(request: &Request) -> Reply {
    let order = request.said.rsplit_once("ORDER ").and_then(|(_, rest)| {
        serde_json::Deserializer::from_str(rest).into_iter::<(String, String, Value)>().next()?.ok()
    });
    match order {
        Some((_, tool, arguments)) if request.results.is_empty() => Reply::call(&tool, arguments),
        Some((tag, ..)) => Reply::text(tag),
        None => Reply::text("noted"),
    }
}

pub fn obedient(settings: &str) -> Rig {
    Rig::new().with(settings).with_brain(obey).started()
}

/// A call that has been ordered, and may be waiting for an owner.
pub struct Order<'a> {
    rig: &'a Rig,
    chat: i64,
    tag: String,
    message: i64,
}

impl<'a> Order<'a> {
    pub fn place(rig: &'a Rig, chat: i64, sender: i64, tool: &str, arguments: Value) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let tag = format!("order{}done", COUNT.fetch_add(1, Ordering::Relaxed));
        let mention = format!("@{BOT_NAME}");
        let text = format!("{mention} ORDER {}", json!([tag, tool, arguments]));
        let entities = json!([{"type": "mention", "offset": 0, "length": mention.len()}]);
        let message = rig.telegram.post(chat, sender, json!({"text": text, "entities": entities}));
        Self { rig, chat, tag, message }
    }

    pub fn by_owner(rig: &'a Rig, tool: &str, arguments: Value) -> Self {
        Self::place(rig, OWNER, OWNER, tool, arguments)
    }

    fn prompts(&self) -> Vec<Sent> {
        let mut sent = self.rig.telegram.sent();
        sent.retain(|sent| sent.id > self.message && sent.buttons.iter().any(|(label, _)| label == "Deny"));
        sent
    }

    #[track_caller]
    pub fn prompt(&self) -> Sent {
        wait_for(|| {
            assert!(self.rig.telegram.showing(self.chat, &self.tag).is_empty(), "nobody was asked: {}", self.result());
            self.prompts().pop()
        })
    }

    #[track_caller]
    pub fn answer(self, button: &str) -> String {
        self.rig.telegram.press(&self.prompt(), button, OWNER);
        self.result()
    }

    /// The result when the owner denies whatever is asked.
    #[track_caller]
    pub fn denying(self) -> String {
        let mut denied = Vec::new();
        wait_until(|| {
            if let Some(prompt) = self.prompts().into_iter().find(|prompt| !denied.contains(&prompt.id)) {
                self.rig.telegram.press(&prompt, "Deny", OWNER);
                denied.push(prompt.id);
            }
            !self.rig.telegram.showing(self.chat, &self.tag).is_empty()
        });
        self.result()
    }

    /// The request that carried the tool's result.
    #[track_caller]
    pub fn request(&self) -> Request {
        self.rig.expect(self.chat, &self.tag);
        self.rig.model.requests().into_iter().rfind(|request| request.said.contains(&self.tag)).unwrap()
    }

    #[track_caller]
    pub fn result(&self) -> String {
        self.request().results.pop().unwrap()
    }

    /// The result of a call that must ask nobody.
    #[track_caller]
    pub fn unprompted(self) -> String {
        wait_until(|| {
            assert!(self.prompts().is_empty(), "an owner was asked: {:?}", self.prompts());
            !self.rig.telegram.showing(self.chat, &self.tag).is_empty()
        });
        self.result()
    }
}

#[track_caller]
pub fn call(rig: &Rig, tool: &str, arguments: Value) -> String {
    Order::by_owner(rig, tool, arguments).unprompted()
}

#[track_caller]
pub fn guest_call(rig: &Rig, tool: &str, arguments: Value) -> String {
    Order::place(rig, GROUP, STRANGER, tool, arguments).unprompted()
}

#[track_caller]
pub fn exec(rig: &Rig, command: &str) -> String {
    call(rig, "exec", json!({"command": command}))
}

#[track_caller]
pub fn assert_has(text: &str, fragment: &str) {
    assert!(text.contains(fragment), "no {fragment:?} in {text:.2000}");
}

/// Starts a background command, and returns its id.
pub fn background(rig: &Rig, command: &str) -> String {
    let result = call(rig, "exec", json!({"command": command, "background": true}));
    result.split("sessionId ").nth(1).and_then(|rest| rest.split('.').next()).expect(&result).to_owned()
}

/// A command that holds a lock on `name` in a child that has left its session, and a test of whether any of it lives.
fn tracked(rig: &Rig, name: &str) -> (String, impl Fn() -> bool) {
    rig.write(name, "");
    let path = rig.workspace().join(name);
    let alive = move || fs::File::open(&path).unwrap().try_lock().is_err();
    (format!("setsid flock {name} sleep 600 & sleep 600"), alive)
}

#[test]
fn files_are_written_edited_and_read_under_any_of_their_parameters_names() {
    let rig = obedient("");
    assert_has(&call(&rig, "write", json!({"file_path": "a/b.txt", "content": "one\ntwo\nthree\n"})), "14 bytes");
    let absolute = rig.workspace().join("a/b.txt");
    call(&rig, "edit", json!({"filePath": absolute, "old_string": "two", "new_string": "2"}));
    call(&rig, "edit", json!({"file": "a/b.txt", "edits": [{"oldText": "one", "newText": "1"}]}));
    let half_wrong = json!([{"oldText": "three", "newText": "3"}, {"oldText": "four", "newText": "4"}]);
    assert_has(&call(&rig, "edit", json!({"path": "a/b.txt", "edits": half_wrong})), "\"four\" is not in the file");
    assert_eq!(rig.read("a/b.txt").unwrap(), "1\n2\nthree\n");
    let page = call(&rig, "read", json!({"path": "a/b.txt", "offset": "2", "limit": 1}));
    assert_eq!(page, "2\n[Lines 2 to 2. Continue with offset=3.]");
    assert_eq!(call(&rig, "read", json!({"path": "a"})), "b.txt");
    assert_has(&exec(&rig, "echo more >> a/b.txt && touch a/c && echo shared"), "shared");
}

#[test]
fn f04_a_full_disk_leaves_the_old_file_whole_and_is_reported() {
    in_own_namespaces("tools::f04_a_full_disk_leaves_the_old_file_whole_and_is_reported", || {
        let rig = obedient("");
        let small = rig.workspace().join("small");
        fs::create_dir(&small).unwrap();
        mount(Some("tmpfs"), &small, Some("tmpfs"), MsFlags::empty(), Some("size=1")).unwrap();
        rig.write("small/MEMORY.md", "years of notes");
        let write = call(&rig, "write", json!({"path": "small/MEMORY.md", "content": "new"}));
        let edit = call(&rig, "edit", json!({"path": "small/MEMORY.md", "oldText": "years", "newText": "days"}));
        assert!(write.contains("the disk is full") && edit.contains("the disk is full"), "{write} {edit}");
        assert_eq!(rig.read("small/MEMORY.md").unwrap(), "years of notes");
        assert_eq!(fs::read_dir(&small).unwrap().count(), 1);
        umount(&small).unwrap();
    });
}

#[test]
fn mistakes_come_back_as_results() {
    let rig = obedient("");
    rig.write("photo", b"II*\0\0");
    assert_has(&call(&rig, "teleport", json!({})), "The tools are: read, write");
    assert_has(&call(&rig, "write", json!({"path": "a"})), "`content` is missing");
    assert_has(&call(&rig, "exec", json!({"command": ["ls", "-l"]})), "`command` must be a string");
    assert_has(&call(&rig, "read", json!({"path": "absent"})), "No such file");
    assert_has(&call(&rig, "read", json!({"path": "photo"})), "not text");
    assert_has(&exec(&rig, "mkfifo pipe; echo oops >&2; exit 3"), "oops\n[exit code 3]");
    assert_has(&call(&rig, "read", json!({"path": "pipe"})), "not a regular file");
}

#[test]
fn file_tools_reach_the_home_and_granted_folders() {
    let rig = Rig::new().with_brain(obey);
    for (name, mode) in [("shelf", 0o755), ("drop", 0o777)] {
        fs::create_dir(rig.path(name)).unwrap();
        fs::set_permissions(rig.path(name), Permissions::from_mode(mode)).unwrap();
    }
    fs::write(rig.path("shelf/book"), "a story").unwrap();
    fs::set_permissions(rig.path("shelf/book"), Permissions::from_mode(0o644)).unwrap();
    symlink(rig.settings_path(), rig.path("drop/link")).unwrap();
    let rig = rig.with("[exec]\nreadable = 'shelf'\nwritable = 'drop'").started();
    call(&rig, "write", json!({"path": "~/.note", "content": "at home"}));
    call(&rig, "write", json!({"path": rig.path("drop/new"), "content": ", dropped"}));
    assert_eq!(exec(&rig, &format!("cat ~/.note {}", rig.path("drop/new").display())), "at home, dropped");
    assert_eq!(call(&rig, "read", json!({"path": rig.path("shelf/book")})), "a story");
    assert_has(&call(&rig, "write", json!({"path": rig.path("shelf/book"), "content": ""})), "Refused");
    assert_has(&call(&rig, "read", json!({"path": rig.path("drop/link")})), "Refused");
    // A gateway that is root reads no more there than a command could.
    fs::set_permissions(rig.path("shelf/book"), Permissions::from_mode(0o000)).unwrap();
    assert_has(&call(&rig, "read", json!({"path": rig.path("shelf/book")})), "Permission denied");
}

#[test]
fn a_patch_applies_whole_or_not_at_all() {
    let rig = obedient("");
    rig.write("old", "keep\nchange\n");
    rig.write("gone", "x");
    let patch = |removed: &str| {
        let input = format!(
            "*** Begin Patch\n*** Add File: dir/added\n+hello\n*** Delete File: gone\n*** Update File: old\n\
             *** Move to: new\n@@\n keep\n-{removed}\n+changed\n*** End Patch"
        );
        call(&rig, "apply_patch", json!({"input": input}))
    };
    let files = || ["dir/added", "gone", "old", "new"].map(|name| rig.read(name).unwrap_or_default());
    assert_has(&patch("absent"), "Cannot patch old");
    assert_eq!(files(), ["", "x", "keep\nchange\n", ""]);
    assert_has(&patch("change"), "Moved old to new");
    assert_eq!(files(), ["hello\n", "", "", "keep\nchanged\n"]);
}

#[test]
fn f01_results_are_capped_whatever_the_size_of_the_file_or_output() {
    let rig = obedient("[agent]\ncontext_tokens = 16000");
    let output = exec(&rig, "seq 1 1000000 | tee big");
    assert!(output.starts_with("1\n2\n") && output.trim_end().ends_with("\n1000000"), "{output}");
    let page = call(&rig, "read", json!({"path": "big", "offset": 900_000}));
    assert!(page.starts_with("900000\n") && page.contains("Continue with offset=90"), "{page}");
    assert!(output.len().max(page.len()) <= 16_000 * 4 * 3 / 10);
    assert_has(&call(&rig, "edit", json!({"path": "big", "oldText": "1", "newText": ""})), "over 1 MiB");
}

#[test]
fn f31_known_secrets_are_scrubbed_even_when_split_or_cut() {
    let rig = obedient("");
    let (start, end) = MODEL_KEY.split_at(12);
    rig.write("keys", MODEL_KEY.repeat(20_000));
    rig.write("start", start);
    rig.write("end", end);
    let results = [
        exec(&rig, "cat start; sleep 0.3; cat end"),
        exec(&rig, "cat keys"),
        call(&rig, "read", json!({"path": "keys"})),
    ];
    for result in results {
        assert!(
            result.contains("[redacted]") && !result.contains("simul") && !result.contains("-0001"),
            "{result:.500}"
        );
    }
}

#[test]
fn f01_a_timeout_ends_the_whole_tree_and_three_rest_the_tool() {
    let rig = obedient("");
    let (command, alive) = tracked(&rig, "lock");
    for _ in 0..3 {
        assert_has(&call(&rig, "exec", json!({"command": command, "timeout": 1})), "timed out after 1 s");
        wait_until(|| !alive());
    }
    assert_has(&exec(&rig, "touch ran"), "rests for");
    assert_eq!(rig.read("ran"), None);
    assert_has(&call(&rig, "read", json!({"path": "lock"})), "empty file");
}

#[test]
fn a_background_command_takes_input_and_is_polled() {
    let rig = obedient("");
    let id = background(&rig, "while read line; do echo got $line; done; sleep 1; echo bye");
    let process = |mut arguments: Value| {
        arguments["sessionId"] = id.as_str().into();
        call(&rig, "process", arguments)
    };
    assert_has(&process(json!({"action": "list"})), &format!("{id} (running"));
    process(json!({"action": "write", "data": "one\n"}));
    wait_until(|| process(json!({"action": "poll", "timeout": 200})).contains("got one"));
    assert!(!process(json!({"action": "poll"})).contains("got one"));
    assert_has(&process(json!({"action": "log"})), "got one");
    process(json!({"action": "write", "eof": true}));
    assert_eq!(process(json!({"action": "poll", "timeout": 90_000})), "bye\n[exit code 0]");
}

#[test]
fn a_slow_command_yields_and_its_end_starts_a_turn() {
    let rig = obedient("");
    let command = "until [ -e go ]; do sleep 0.05; done; echo all-$((6*7)); exit 4";
    assert_has(&call(&rig, "exec", json!({"command": command, "yieldMs": 50})), "in the background");
    rig.write("go", "");
    rig.expect(OWNER, "noted");
    assert_has(&rig.model.last().said, "exit code 4");
    assert_has(&rig.model.last().said, "\n> all-42");
}

#[test]
fn f01_background_commands_are_bounded_and_end_by_kill_or_stop() {
    let rig = obedient("[tools.guests]\ngrant = 'group:runtime'");
    let ((first, first_alive), (second, second_alive)) = (tracked(&rig, "first"), tracked(&rig, "second"));
    let id = background(&rig, &first);
    background(&rig, &second);
    for _ in 2..8 {
        background(&rig, "sleep 600");
    }
    assert_has(&call(&rig, "exec", json!({"command": "true", "background": true})), "Too many");
    wait_until(|| first_alive() && second_alive());
    assert_has(&guest_call(&rig, "process", json!({"action": "kill", "sessionId": id})), "No such command");
    assert_has(&call(&rig, "process", json!({"action": "kill", "sessionId": id})), "killed");
    wait_until(|| !first_alive());
    assert!(second_alive());
    rig.say(OWNER, "/stop");
    wait_until(|| !second_alive());
}

#[test]
fn a_restart_or_a_crash_tells_the_session_once_that_its_background_command_is_gone() {
    let rig = obedient("");
    for (done, cause) in ["restarted", "a crash or a power cut"].into_iter().enumerate() {
        let ended = background(&rig, "sleep 600");
        call(&rig, "process", json!({"action": "kill", "sessionId": ended}));
        let (command, alive) = tracked(&rig, ["first", "second"][done]);
        let id = background(&rig, &command);
        wait_until(&alive);
        if cause == "restarted" {
            rig.terminate();
        }
        rig.kill();
        wait_until(|| !alive());
        rig.start();
        wait_until(|| rig.telegram.showing(OWNER, "noted").len() > done);
        let said = rig.model.last().said;
        assert!(said.contains(&id) && said.contains(cause), "{said}");
    }
    rig.restart();
    exec(&rig, "true");
    assert_eq!(rig.model.last().raw.matches("System: Background command").count(), 2);
}
