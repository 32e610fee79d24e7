//! `peaclaw cron`: the same requests as the `cron` tool makes.

use serde_json::{Value, json};

use crate::gateway::Request;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the jobs and their next runs
    List {
        /// Include jobs that have had their last run
        #[arg(long)]
        all: bool,
    },
    /// Make a job
    Add(Box<Options>),
    /// Change what is given of a job
    Edit {
        id: String,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Delete a job
    Rm { id: String },
    /// Run a job now, besides its schedule
    Run { id: String },
    /// Show a job's last runs
    Runs { id: String },
    /// Allow a job what its last run had to skip
    Allow {
        id: String,
        /// The code that `runs` shows with the list
        code: String,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// Its name in lists [default: the start of its text]
    #[arg(long)]
    name: Option<String>,
    /// Once: 20m, "tomorrow 9:00" or 2027-01-31T09:00
    #[arg(long, value_name = "TIME", group = "schedule")]
    at: Option<String>,
    /// At an interval, such as 15m
    #[arg(long, value_name = "TIME", group = "schedule")]
    every: Option<String>,
    /// By a cron expression, such as "30 6 * * 1-5"
    #[arg(long, value_name = "EXPRESSION", group = "schedule")]
    cron: Option<String>,
    /// When something happens in the home, as in '{"entity": "sensor.freezer", "above": -10}'
    #[arg(long, value_name = "JSON", group = "schedule")]
    trigger: Option<String>,
    /// The zone of --cron or --at [default: that of the settings]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Send this text, with no model
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["message", "system_event", "watch"])]
    reminder: Option<String>,
    /// Give the model this task; with --watch, only when there is a finding
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Tell the model this, in the conversation where the job was made
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["message", "watch"])]
    system_event: Option<String>,
    /// Run this command in the sandbox, and report its output
    #[arg(long, value_name = "COMMAND")]
    watch: Option<String>,
    /// When a watcher reports: change (the default) or output
    #[arg(long, value_name = "WHEN")]
    on: Option<String>,
    /// End the job when it first has something to say
    #[arg(long)]
    once: bool,
    /// Repeat a reminder at this interval until Done is pressed
    #[arg(long, value_name = "TIME")]
    repeat: Option<String>,
    /// How often to repeat it [default: 3]
    #[arg(long, value_name = "COUNT")]
    times: Option<String>,
    /// Who is told if Done is never pressed
    #[arg(long, value_name = "CHAT", allow_hyphen_values = true)]
    tell: Option<String>,
    /// Where it reports: an id, or ID:topic:N [default: every owner]
    #[arg(long, value_name = "CHAT", allow_hyphen_values = true)]
    to: Option<String>,
    /// main, isolated or session:NAME
    #[arg(long)]
    session: Option<String>,
    /// provider/model [default: that of the settings]
    #[arg(long)]
    model: Option<String>,
    /// Report a run that is later than this as missed
    #[arg(long, value_name = "TIME")]
    max_late: Option<String>,
    /// Pause it
    #[arg(long, conflicts_with = "enable")]
    disable: bool,
    /// Resume it
    #[arg(long)]
    enable: bool,
}

impl Options {
    fn job(self) -> Value {
        let given = |object: Value| {
            object.as_object().is_some_and(|fields| !fields.values().all(Value::is_null)).then_some(object)
        };
        // A message alone leaves the kind open, since a watcher can have one too.
        let kinds = [(&self.reminder, "reminder"), (&self.system_event, "systemEvent"), (&self.watch, "watcher")];
        let kind = kinds.iter().find(|(option, _)| option.is_some()).map(|(_, kind)| *kind);
        let time = given(json!({"at": self.at, "everyMs": self.every, "expr": self.cron, "tz": self.tz}));
        json!({
            "name": self.name,
            "schedule": self.trigger.map(Value::from).or(time),
            "payload": given(json!({
                "kind": kind,
                "text": self.reminder.or(self.system_event),
                "message": self.message,
                "command": self.watch,
                "on": self.on,
                "repeat": self.repeat,
                "times": self.times,
                "tell": self.tell,
                "model": self.model,
            })),
            "delivery": {"to": self.to},
            "sessionTarget": self.session,
            "once": self.once.then_some(true),
            "maxLate": self.max_late,
            "enabled": (self.enable || self.disable).then_some(self.enable),
        })
    }
}

pub fn request(verb: Option<Verb>) -> Request {
    Request::Cron(match verb.unwrap_or(Verb::List { all: false }) {
        Verb::List { all } => json!({"action": "list", "includeDisabled": all}),
        Verb::Add(options) => json!({"action": "add", "job": options.job()}),
        Verb::Edit { id, options } => json!({"action": "update", "jobId": id, "patch": options.job()}),
        Verb::Rm { id } => json!({"action": "remove", "jobId": id}),
        Verb::Run { id } => json!({"action": "run", "jobId": id}),
        Verb::Runs { id } => json!({"action": "runs", "jobId": id}),
        Verb::Allow { id, code } => return Request::AllowJob(id, code),
    })
}
