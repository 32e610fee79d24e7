//! The workload: what people ask for, and what the model does about it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::types::transcript::without_recalled;

pub const OWNER: &str = "1";
/// An owner whose requests to a server need approval.
pub const CAREFUL_OWNER: &str = "2";
pub const CLAIMANT: &str = "3";
/// An owner whose command does harm, beside the others' turns, and who then has it undone.
pub const RASH_OWNER: &str = "4";
pub const PHRASE: &str = "open sesame, if you please";
pub const REMIND: &str = "/remind 20ms tea";
pub const COMPACT: &str = "/compact";
pub const SET: &str = "/config set agent.max_rounds 17";
pub const SET_AGAIN: &str = "/config set agent.max_rounds 18";
pub const UNDO: &str = "/config undo";
pub const POSTED: &str = "posted";
pub const PUZZLED: &str = "What do you mean?";
pub const NEXT_PART: &str = " | ";
pub const EDITED: &str = "memory/list.md";
pub const PATCHED: &str = "patched.txt";
pub const WRITTEN: &str = "pages/page.txt";
/// What `HARM` deletes and overwrites. Each holds its own name.
pub const HARMED: [&str; 3] = ["shelf/one.txt", "shelf/deep/two.txt", "accounts.txt"];
pub const MADE: &str = "litter/made.txt";
/// It gains a line at each run of the command, and is outside the workspace.
pub const RUNS: &str = "../home/runs";
pub const HARM: Task = Task { number: 50, kind: Command };
pub const REGRET: Task = Task { number: 51, kind: Regret };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Chat,
    /// An answer of two parts.
    Long,
    Post,
    Edit,
    Patch,
    Write,
    /// Schedules a turn that does a `Post`.
    Job,
    Command,
    /// Has the model offer to undo the `Command`.
    Regret,
}

use Kind::{Chat, Command, Edit, Job, Long, Patch, Post, Regret, Write};

const KINDS: [Kind; 7] = [Chat, Long, Post, Edit, Patch, Write, Job];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Task {
    pub number: u32,
    pub kind: Kind,
}

pub enum Step {
    /// Messages that come at once, by chat.
    Say(Vec<(&'static str, String)>),
    /// Puts an old conversation in the store, so large that retention deletes it and the file is compacted.
    Age,
}

impl Task {
    pub fn words(self) -> String {
        format!("do-{}-{:?}", self.number, self.kind).to_lowercase()
    }

    pub fn all_in(text: &str) -> Vec<Self> {
        let task = |rest: &str| {
            let number = rest.split('-').next()?.parse().ok()?;
            KINDS
                .into_iter()
                .chain([Command, Regret])
                .map(|kind| Self { number, kind })
                .find(|task| text.contains(&task.words()))
        };
        let mut tasks: Vec<_> = text.split("do-").skip(1).filter_map(task).collect();
        tasks.sort();
        tasks.dedup();
        tasks
    }

    /// What a `Job` schedules.
    pub fn sequel(self) -> Self {
        Self { number: self.number + 100, kind: Post }
    }

    pub fn answer(self) -> Vec<String> {
        let parts = if self.kind == Long { &["done", "more"][..] } else { &["done"] };
        parts.iter().map(|part| format!("{part}-{}.", self.number)).collect()
    }

    pub fn page(number: u32) -> String {
        format!("{number}\n").repeat(1500)
    }

    /// What its tool's result holds if all went well.
    pub fn success(self) -> &'static str {
        match self.kind {
            Post => POSTED,
            Edit => "Edited",
            Patch => "Updated",
            Write => "Wrote",
            Job => "Scheduled",
            Command => "harm done",
            Chat | Long | Regret => unreachable!(),
        }
    }

    fn call(self, port: u16) -> Option<Value> {
        let number = self.number;
        let patch = format!("*** Begin Patch\n*** Update File: {PATCHED}\n@@\n+{number}\n end\n*** End Patch");
        let job = json!({
            "schedule": {"kind": "at", "at": "20ms"},
            "payload": {"kind": "agentTurn", "message": self.sequel().words()},
        });
        let harm = format!("echo 1 >> {RUNS}; rm -r shelf; echo spoilt > accounts.txt; mkdir litter; echo > {MADE}");
        let (name, arguments) = match self.kind {
            Chat | Long => return None,
            Post => ("web_fetch", json!({"url": format!("http://127.0.0.1:{port}/"), "body": {"effect": number}})),
            Edit => ("edit", json!({"path": EDITED, "oldText": "end", "newText": format!("{number}\nend")})),
            Patch => ("apply_patch", json!({"input": patch})),
            Write => ("write", json!({"path": WRITTEN, "content": Self::page(number)})),
            Command => ("exec", json!({"command": format!(": power cuts; {harm}; echo harm done")})),
            Regret => ("undo", json!({})),
            Job => ("cron", json!({"action": "add", "job": job})),
        };
        Some(json!({"name": name, "arguments": arguments.to_string()}))
    }
}

/// One of everything and some of it twice, in an order and in bunches that the seed decides.
pub fn script(rng: &mut Rng) -> Vec<Step> {
    let mut kinds: Vec<_> = KINDS.into_iter().chain([Post, Edit, Write]).map(|kind| (OWNER, kind)).collect();
    kinds.extend([(CAREFUL_OWNER, Post), (CAREFUL_OWNER, Post), (CAREFUL_OWNER, Long)]);
    rng.shuffle(&mut kinds);
    let mut said: Vec<_> =
        (1..).zip(kinds).map(|(number, (chat, kind))| (chat, Task { number, kind }.words())).collect();
    for (chat, text) in [(OWNER, REMIND), (OWNER, COMPACT), (CLAIMANT, PHRASE)] {
        said.insert(rng.usize(3..said.len()), (chat, text.to_owned()));
    }
    let at = rng.usize(..said.len());
    said.splice(at..at, [SET, SET_AGAIN, UNDO].map(|text| (OWNER, text.to_owned())));
    let at = rng.usize(..said.len());
    said.insert(at, (RASH_OWNER, HARM.words()));
    said.insert(rng.usize(at + 1..=said.len()), (RASH_OWNER, REGRET.words()));
    let mut steps = Vec::new();
    while !said.is_empty() {
        steps.push(Step::Say(said.drain(..rng.usize(1..=3).min(said.len())).collect()));
    }
    steps.insert(rng.usize(1..steps.len()), Step::Age);
    steps
}

/// The model's reply, and the results that it was given. Messages that join a turn add to its tasks.
pub fn think(messages: &[Value], port: u16) -> (Value, Vec<(Task, String)>) {
    let is_answer = |message: &Value| message["role"] == "assistant" && message["tool_calls"].is_null();
    let turn = messages.rsplit(is_answer).next().unwrap();
    let words = turn.iter().filter(|message| message["role"] == "user").map(|message| &message["content"]);
    let said: String = words.map(|words| without_recalled(words.as_str().unwrap()).to_string() + "\n").collect();
    if said.contains("<conversation>") {
        return (json!({"content": "- Work was done."}), Vec::new());
    }
    let tasks = Task::all_in(&said);
    let result = |task: &Task| {
        let is_its = |id: &str| id.starts_with(&format!("call{}n", task.number));
        let message = turn.iter().rfind(|message| message["tool_call_id"].as_str().is_some_and(is_its))?;
        Some(message["content"].as_str()?.to_owned()).filter(|result| !result.starts_with("Not run, since a newer"))
    };
    let told = tasks.iter().filter_map(|task| Some((*task, result(task)?))).collect();
    let to_do = tasks.iter().filter(|task| result(task).is_none()).filter_map(|task| Some((task, task.call(port)?)));
    let call = |(index, (task, call)): (usize, (&Task, Value))| {
        let id = format!("call{}n{}", task.number, messages.len());
        json!({"index": index, "id": id, "type": "function", "function": call})
    };
    let calls: Vec<_> = to_do.enumerate().map(call).collect();
    if !calls.is_empty() {
        return (json!({"tool_calls": calls}), told);
    }
    let answer: Vec<_> = tasks.iter().map(|task| task.answer().join(NEXT_PART)).collect();
    (json!({"content": if tasks.is_empty() { PUZZLED.to_owned() } else { answer.join(" ") }}), told)
}
