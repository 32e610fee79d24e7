//! The events of no particular turn, found by comparing the gateway with what a client has been told.

use serde_json::{Value, json};

use super::methods;
use super::socket::event;
use crate::gateway::{JobMark, PortApi, Scopes};

pub const NAMES: &str = "tick chat agent cron health exec.approval.requested exec.approval.resolved";

pub struct Told {
    scopes: Scopes,
    questions: Vec<Value>,
    jobs: Vec<JobMark>,
    failing: Vec<String>,
}

impl Told {
    /// Open questions are news even to a client that has just come.
    pub fn new(gateway: &PortApi, scopes: Scopes) -> Self {
        Self {
            scopes,
            questions: Vec::new(),
            jobs: gateway.job_marks().unwrap_or_default(),
            failing: gateway.failing(),
        }
    }

    pub fn catch_up(&mut self, gateway: &PortApi) -> Vec<Value> {
        let open = if self.scopes.covers(Scopes::APPROVALS) { gateway.questions() } else { Vec::new() };
        let (mut events, failing, may_read) = (Vec::new(), gateway.failing(), self.scopes.covers(Scopes::READ));
        for (name, these, others) in
            [("exec.approval.resolved", &self.questions, &open), ("exec.approval.requested", &open, &self.questions)]
        {
            let differing = these.iter().filter(|question| others.iter().all(|other| other["id"] != question["id"]));
            events.extend(differing.map(|question| event(name, question.clone())));
        }
        if let Some(jobs) = gateway.job_marks().filter(|_| may_read) {
            follow_jobs(&self.jobs, &jobs, &mut events);
            self.jobs = jobs;
        }
        if may_read && failing != self.failing {
            events.push(event("health", methods::health(gateway)));
        }
        (self.questions, self.failing) = (open, failing);
        events
    }
}

fn follow_jobs(old: &[JobMark], new: &[JobMark], events: &mut Vec<Value>) {
    let place = |marks: &[JobMark], job: &JobMark| marks.binary_search_by_key(&job.id, |mark| mark.id).ok();
    let mut tell = |job: &JobMark, action: &str| {
        events.push(event(
            "cron",
            json!({ "jobId": job.id.to_string(), "action": action, "status": job.run.map(|run| run.1) }),
        ));
    };
    for job in new {
        let before = place(old, job).map(|at| &old[at]);
        match before {
            None => tell(job, "added"),
            Some(before) if before.terms != job.terms => tell(job, "updated"),
            Some(_) => {}
        }
        match job.run.filter(|run| before.and_then(|before| before.run) != Some(*run)) {
            Some((_, "running")) => tell(job, "started"),
            Some((_, "sending")) | None => {}
            Some(_) => tell(job, "finished"),
        }
    }
    old.iter().filter(|job| place(new, job).is_none()).for_each(|job| tell(job, "removed"));
}
