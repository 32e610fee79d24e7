//! Scheduled jobs, brought into the shape that the `cron` tool takes.

use serde_json::{Value, json};

use super::config::{items, take, word};
use super::models::model_name;
use super::{Home, ImportError, Report, read_json, rows};
use crate::schedule::JobFields;
use crate::types::ModelRef;

pub struct ForeignJob {
    pub id: String,
    pub name: String,
    /// Ours.
    pub agent: String,
    pub fields: JobFields,
}

impl Home {
    pub fn jobs(&self, report: &mut Report) -> Result<Vec<ForeignJob>, ImportError> {
        let query = "SELECT json_set(job_json, '$.id', job_id, '$.declarationKey', declaration_key) FROM cron_jobs";
        let mut all: Vec<Value> = rows(&self.database, query)?;
        all.extend(items(take(&mut read_json(&self.folder.join("cron/jobs.json"))?, "jobs")));
        Ok(all.into_iter().filter(Value::is_object).filter_map(|job| self.job(job, report)).collect())
    }

    pub(super) fn job(&self, mut job: Value, report: &mut Report) -> Option<ForeignJob> {
        let id = word(&job["id"]).or(word(&job["jobId"])).unwrap_or_else(|| job.to_string());
        let name = word(&job["name"]).unwrap_or_else(|| id.clone());
        if job["declarationKey"].is_string() {
            report.leave(format!("The job {name}: OpenClaw made it for itself."));
            return None;
        }
        if job["schedule"].is_string() {
            job["schedule"] = json!({"expr": job["schedule"]});
        }
        if job["payload"].is_null() {
            job["payload"] = json!({"message": job["message"], "text": job["text"], "model": job["model"]});
        }
        if let Some(schedule) = job["schedule"].as_object_mut() {
            // There, a time with no offset is in UTC.
            schedule.extend(schedule.contains_key("at").then(|| ("tz".to_owned(), json!("UTC"))));
            let old_name = schedule.remove("cron");
            schedule.extend(old_name.map(|expression| ("expr".to_owned(), expression)));
        }
        if let Some(model) = word(&take(&mut job, "payload.model")).map(|model| model_name(&model)) {
            match ModelRef::parse(&model) {
                Some(_) => job["payload"]["model"] = model.into(),
                None => report.leave(format!("The model {model} of the job {name}: it uses the agent's.")),
            }
        }
        let delivery = if job["delivery"].is_object() { &job["delivery"] } else { &job["payload"] };
        let on_telegram = delivery["channel"].as_str().is_none_or(|channel| ["telegram", "last"].contains(&channel));
        let given = word(&delivery["to"]);
        let chat = given.as_deref().map(|to| to.trim_start_matches("telegram:").trim_start_matches("group:"));
        let is_id = |chat: &&str| chat.split(":topic:").all(|number| number.parse::<i64>().is_ok());
        let account = self.accounts.iter().find(|(account, _)| delivery["accountId"] == **account);
        let prefix = account.map(|(_, channel)| format!("{channel}:")).unwrap_or_default();
        let to = chat.filter(is_id).filter(|_| on_telegram).map(|chat| prefix + chat);
        if given.is_some() && to.is_none() {
            report.leave(format!("Where the job {name} reports: it reports to the owner."));
        }
        let mode = if delivery["mode"] == "none" || delivery["deliver"] == false { "none" } else { "announce" };
        job["delivery"] = json!({"mode": mode, "to": to});
        let agent = self.our_agent(job["agentId"].as_str()).to_owned();
        let fields = JobFields::of(&job).map_err(|why| report.leave(format!("The job {name}: {why}"))).ok()?;
        Some(ForeignJob { id, name, agent, fields })
    }
}
