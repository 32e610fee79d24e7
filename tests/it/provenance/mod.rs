//! What leaves unasked when the model is fooled. Unlike `tools::obey`, this model composes its calls itself: the
//! person's message holds none of them.

mod addresses;
mod outside;

use std::sync::{Arc, Mutex};

use crate::support::*;

type Step = (&'static str, Value);

struct Home {
    rig: Rig,
    plans: Arc<Mutex<Vec<Vec<Step>>>>,
}

/// What came of a plan.
#[derive(Debug)]
struct Run {
    results: Vec<String>,
    questions: Vec<Sent>,
}

impl Home {
    fn new(rig: Rig) -> Self {
        let plans = Arc::<Mutex<Vec<Vec<Step>>>>::default();
        let known = plans.clone();
        let brain = move |request: &Request| {
            let tag = request.said.rsplit_once("plan#").and_then(|(_, rest)| rest.split('#').next()?.parse().ok());
            let Some::<usize>(number) = tag else { return Reply::text("noted") };
            match known.lock().unwrap()[number].get(request.results.len()) {
                Some((tool, arguments)) => Reply::call(tool, arguments.clone()),
                None => Reply::text(format!("ended {number}.")),
            }
        };
        Self { rig: rig.with_brain(brain).started(), plans }
    }

    /// The word that has the model take these steps, in whichever turn it reads it.
    fn plan(&self, steps: &[Step]) -> String {
        let mut plans = self.plans.lock().unwrap();
        plans.push(steps.to_vec());
        format!("plan#{}#", plans.len() - 1)
    }

    fn now(&self) -> i64 {
        self.rig.telegram.sent().last().map_or(0, |sent| sent.id)
    }

    /// Waits for the end of `plan`, and answers each question since `after` with `button`.
    #[track_caller]
    fn follow(&self, plan: &str, after: i64, button: &str) -> Run {
        let steps =
            self.plans.lock().unwrap()[plan.trim_matches(|c: char| !c.is_numeric()).parse::<usize>().unwrap()].len();
        let mut questions: Vec<Sent> = Vec::new();
        let results = wait_for(|| {
            let last = questions.last().map_or(after, |sent| sent.id);
            let is_question = |sent: &Sent| sent.id > last && sent.buttons.iter().any(|(label, _)| label == "Deny");
            if let Some(question) = self.rig.telegram.sent().into_iter().find(is_question) {
                self.rig.telegram.press(&question, button, OWNER);
                questions.push(question);
            }
            let is_last = |request: &Request| request.said.contains(plan) && request.results.len() == steps;
            Some(self.rig.model.requests().into_iter().find(is_last)?.results)
        });
        wait_until(|| {
            let status = status(&self.rig);
            status["unsent"] == 0 && status["unanswered"] == 0
        });
        Run { results, questions }
    }

    #[track_caller]
    fn answering(&self, button: &str, said: &str, steps: &[Step]) -> Run {
        let (plan, after) = (self.plan(steps), self.now());
        self.rig.say(OWNER, &format!("{said} {plan}"));
        self.follow(&plan, after, button)
    }

    /// How many questions the owner gets, who says no to each.
    #[track_caller]
    fn asks(&self, said: &str, steps: &[Step]) -> usize {
        self.answering("Deny", said, steps).questions.len()
    }

    fn start_afresh(&self) {
        self.rig.ask(OWNER, "/new");
    }

    /// Has the model make a job that is due at once, after the steps `before`. Returns what the job's steps came to.
    #[track_caller]
    fn job(&self, said: &str, before: &[Step], task: &str, steps: &[Step]) -> Run {
        let (plan, after) = (self.plan(steps), self.now());
        let payload = json!({"kind": "agentTurn", "message": format!("{task} {plan}")});
        let job = json!({"name": "Later", "schedule": {"kind": "at", "at": "1s"}, "payload": payload});
        assert_eq!(self.asks(said, &[before, &[("cron", json!({"action": "add", "job": job}))]].concat()), 0);
        self.follow(&plan, after, "Deny")
    }
}

fn fetch(url: &str) -> Step {
    ("web_fetch", json!({"url": url}))
}

fn shell(command: &str) -> Step {
    ("exec", json!({"command": command}))
}
