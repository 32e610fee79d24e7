//! The gateway in this process, from a start until it has nothing left to do.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::promises::{self, Broken, Outcome};
use super::work::{self, Step};
use super::world::{Chats, World};
use crate::config::{Live, Source};
use crate::gateway::{Gateway, Mode};
use crate::host::lock::{Holder, Lock};
use crate::schedule::{Job, Status};
use crate::store::{Batch, transcript};
use crate::testing::disk::LEFT_ALONE;
use crate::types::{Message, SessionKey};

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Device {
    pub world: Arc<World>,
    pub state: PathBuf,
    settings: String,
    source: Source,
    _folder: TempDir,
}

impl Device {
    pub fn new() -> Self {
        // In memory, real syncs cost nothing.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let (world, root) = (World::new(), folder.path().canonicalize().unwrap());
        let (state, server) = (root.join("state"), format!("127.0.0.1:{}", world.port));
        let settings = format!(
            "state_dir = {state:?}
            timezone = 'UTC'
            agent.model = 'sim/sim'
            providers.sim = {{ api = 'openai', base_url = 'http://{server}/v1' }}
            session.max_mb = 1
            web.allow_hosts = ['{server}']
            tools.senders.{careful}.ask = ['web_fetch']
            [telegram]
            token = '123456:simulated-token-simulated-token-0001'
            api_root = 'http://{server}'
            allow_from = [{owner}, {careful}, {rash}]
            claim_phrase = '{phrase}'
            preview = false",
            owner = work::OWNER,
            careful = work::CAREFUL_OWNER,
            rash = work::RASH_OWNER,
            phrase = work::PHRASE,
        );
        let source = Source::new(Some(root.join("peaclaw.toml")), None);
        crate::host::disk::write(source.path(), crate::host::disk::PRIVATE, settings.as_bytes()).unwrap();
        fs::create_dir_all(state.join("workspace/memory")).unwrap();
        for path in [work::EDITED, work::PATCHED] {
            fs::write(state.join("workspace").join(path), "start\nend\n").unwrap();
        }
        fs::create_dir_all(state.join("workspace/shelf/deep")).unwrap();
        for path in work::HARMED {
            fs::write(state.join("workspace").join(path), path).unwrap();
        }
        Self { world, state, settings, source, _folder: folder }
    }

    /// Makes way for what a cut has left.
    pub fn wipe(&self) {
        for entry in fs::read_dir(&self.state).unwrap().flatten() {
            if LEFT_ALONE.iter().all(|name| entry.file_name() != *name) {
                fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).unwrap();
            }
        }
    }

    /// Starts as `peaclaw run` does, takes the steps, stops, and says which promises were broken.
    pub fn run(&self, steps: &[Step], had_faults: bool) -> Vec<(Broken, String)> {
        let mut broken = promises::torn_state(&self.state, &self.settings);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (settings, lock) = (self.source.load().unwrap(), Lock::acquire(&self.state, Holder::Service).unwrap());
        let settings = Live::new(settings);
        let settled = tokio::task::LocalSet::new().block_on(&runtime, async {
            let gateway = Gateway::start(settings.clone(), crate::net::Client::new(), Mode::Service, lock.unclean());
            let gateway = gateway.unwrap();
            let world = self.world.clone();
            gateway.attach(settings.get().channels[0].clone(), Box::new(move || Arc::new(Chats::new(&world))));
            self.source.remember_good(&settings.get());
            let settled = self.take_steps(&gateway, steps).await;
            gateway.stop().await;
            settled
        });
        broken.extend(settled.err().map(|why| (Broken::Stuck, why)));
        let events = self.world.past().events.iter().map(|(_, event)| event.clone()).collect();
        let mut outcome = Outcome { events, settings: &settings.get(), had_faults, broken };
        outcome.check();
        outcome.broken
    }

    async fn take_steps(&self, gateway: &Gateway, steps: &[Step]) -> Result<(), String> {
        for step in steps {
            match step {
                Step::Say(messages) => messages.iter().for_each(|(chat, text)| self.world.say(chat, text.clone())),
                Step::Age => gateway.state().db.commit_patiently(&|tx| tx.write(old_conversation())).await,
            }
            self.settle(gateway).await?;
        }
        // Wherever the cut fell, the command can be undone.
        if self.world.has_said(work::HARM) && !self.world.has_said(work::REGRET) {
            self.world.say(work::RASH_OWNER, work::REGRET.words());
        }
        self.settle(gateway).await
    }

    async fn settle(&self, gateway: &Gateway) -> Result<(), String> {
        let state = gateway.state();
        let (unanswered, unsent) = (|| state.inbox.count(&|_| true), || state.outbox.unsent());
        let has_no_job = || {
            let is_sending = |job: &Job| job.state.runs.iter().any(|run| run.status == Status::Sending);
            let mut is_open = false;
            let read = state
                .db
                .each(&mut |job: Job| is_open |= !job.id.is_built_in() && !job.is_finished() || is_sending(&job));
            read.is_ok() && !is_open
        };
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            tokio::time::sleep(start.elapsed().min(Duration::from_secs(1)) / 20).await;
            // With nothing in flight, no question can arrive between the two.
            let is_idle = unanswered() + unsent() == 0 && !state.retention.is_sweeping();
            if self.world.is_heard() && is_idle && has_no_job() {
                return Ok(());
            }
        }
        Err(format!("{} unanswered, {} unsent, an open job: {}", unanswered(), unsent(), !has_no_job()))
    }
}

fn old_conversation() -> Batch {
    let (mut batch, session) = (Batch::default(), SessionKey::new("agent:main:old"));
    for number in 0..5 {
        let entry =
            transcript::Entry { at: crate::host::board::EARLIEST, item: Message::User("x".repeat(450_000)).into() };
        batch.put(&transcript::key(&session, number), &entry);
    }
    batch
}
