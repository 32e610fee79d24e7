//! The gateway through power cuts, full disks and I/O errors.
//!
//! A workload runs once on a simulated disk. For each point in that disk's log, a gateway is then started on what a cut
//! there leaves, in a world that remembers all that had happened by then.

mod device;
mod promises;
mod work;
mod world;

use std::collections::BTreeSet;
use std::sync::Mutex;

use fastrand::Rng;

use crate::testing::disk::{Disk, FaultCount, Faults, Inode, Op, Platter};
use device::Device;
use promises::Broken;
use work::{Kind, Step, Task};
use world::{Event, Past};

/// After one cut in so many, power fails again during the recovery.
const SECOND_CUTS: usize = 10;

/// One life of the gateway.
struct Recording {
    root: Inode,
    log: Vec<(Inode, Op)>,
    /// The log before this only sets the scene.
    start: usize,
    events: Vec<(usize, Event)>,
}

#[derive(Debug, Default)]
struct Tally {
    workloads: usize,
    cuts: usize,
    second_cuts: usize,
    /// Cuts after which a tool call's outcome was unknown.
    interrupted_calls: usize,
    compactions: usize,
    faults: FaultCount,
}

struct Trial {
    seed: u64,
    rng: Rng,
    device: Device,
    has_faults: bool,
    tally: Tally,
    /// Each with where it was found.
    broken: Vec<(Broken, String)>,
}

impl Trial {
    fn new(seed: u64, has_faults: bool) -> Self {
        let (rng, device, tally) = (Rng::with_seed(seed), Device::new(), Tally::default());
        Self { seed, rng, device, has_faults, tally, broken: Vec::new() }
    }

    /// Cuts one workload at every `stride`th write or sync.
    fn run(seed: u64, has_faults: bool, stride: usize) -> Tally {
        let mut trial = Self::new(seed, has_faults);
        let script = work::script(&mut trial.rng);
        let life = trial.record(&script, has_faults.then(|| Faults::new(seed)));
        let sizes = life.log.iter().filter_map(|(_, op)| if let Op::Resize(size) = op { Some(*size) } else { None });
        // By itself, redb gives back half of the file at most.
        let sizes: Vec<_> = sizes.filter(|size| *size > 100_000).collect();
        trial.tally.compactions = sizes.windows(2).filter(|pair| pair[0] > 2 << 20 && pair[1] < pair[0] / 3).count();
        let offset = trial.rng.usize(..stride);
        trial.cut(&life, &|at| at % stride == offset || at == life.log.len(), true);
        let history: Vec<_> =
            trial.broken.iter().take(1).map(|(broken, story)| format!("{broken:?}: {story}")).collect();
        assert!(history.is_empty(), "{}", history.concat());
        Tally { workloads: 1, ..trial.tally }
    }

    fn live(&mut self, steps: &[Step]) {
        let broken = self.device.run(steps, self.has_faults);
        let past = self.device.world.past();
        let story = || past.events.iter().map(|(at, event)| format!("\n{at:5} {event:.200?}")).collect::<String>();
        self.broken
            .extend(broken.into_iter().map(|(kind, what)| (kind, format!("{what}, seed {}{}", self.seed, story()))));
    }

    fn record(&mut self, steps: &[Step], faults: Option<Faults>) -> Recording {
        let disk = Disk::under(&self.device.state);
        let start = disk.now();
        disk.set_faults(faults);
        self.device.world.past().disk = Some(disk.clone());
        self.live(steps);
        if let Some(faults) = disk.set_faults(None) {
            self.tally.faults = faults.count;
        }
        let (Past { events, .. }, (root, log)) = (std::mem::take(&mut *self.device.world.past()), disk.finish());
        Recording { root, log, start, events }
    }

    /// Cuts just before each of the chosen entries of the log, until a promise is broken.
    fn cut(&mut self, life: &Recording, is_chosen: &dyn Fn(usize) -> bool, is_first: bool) {
        let mut platter = Platter::default();
        for at in 0..=life.log.len() {
            if at >= life.start && is_chosen(at) && self.broken.is_empty() {
                self.device.wipe();
                platter.cut(life.root, &self.device.state, &mut self.rng);
                let before = life.events.iter().filter(|(when, _)| *when <= at).map(|(_, event)| event.clone());
                self.device.world.past().events = before.chain([Event::Cut]).map(|event| (0, event)).collect();
                self.recover(is_first);
                self.broken.iter_mut().for_each(|(_, story)| *story += &format!("\ncut at {at}"));
            }
            if let Some((inode, op)) = life.log.get(at) {
                platter.take(*inode, op);
            }
        }
    }

    fn recover(&mut self, is_first: bool) {
        self.tally.cuts += usize::from(is_first);
        self.tally.second_cuts += usize::from(!is_first);
        if is_first && self.rng.usize(..SECOND_CUTS) == 0 {
            let life = self.record(&[], None);
            let again = self.rng.usize(life.start..life.log.len());
            return self.cut(&life, &|at| at == again, false);
        }
        self.live(&[]);
        let is_unknown =
            |(_, event): &(_, Event)| matches!(event, Event::Told(_, result) if result.contains("unknown"));
        self.tally.interrupted_calls += usize::from(self.device.world.past().events.iter().any(is_unknown));
    }
}

/// Runs workloads until there have been `cuts`. The threads are for a failing disk, where most time goes in waiting.
fn prove(has_faults: bool, cuts: usize, stride: usize, threads: usize) {
    let shared = Mutex::new((0, Tally::default()));
    let next_seed = || {
        let (seed, total) = &mut *shared.lock().unwrap();
        *seed += 1;
        (total.cuts < cuts).then_some(*seed)
    };
    let work = || {
        while let Some(seed) = next_seed() {
            let tally = Trial::run(seed, has_faults, stride);
            let total = &mut shared.lock().unwrap().1;
            total.workloads += tally.workloads;
            total.cuts += tally.cuts;
            total.second_cuts += tally.second_cuts;
            total.interrupted_calls += tally.interrupted_calls;
            total.compactions += tally.compactions;
            total.faults.passing += tally.faults.passing;
            total.faults.lasting += tally.faults.lasting;
            total.faults.full_disks += tally.faults.full_disks;
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (_, total) = shared.into_inner().unwrap();
    println!("{total:#?}");
    assert_eq!(total.faults.passing > 0, has_faults);
    // Often redb has shrunk the file enough before it is asked to.
    assert!(total.compactions > 0 || total.workloads < 10);
}

#[test]
fn a_share_of_the_power_cuts() {
    prove(false, 1, 11, 1);
}

#[test]
fn a_share_of_the_disk_faults() {
    prove(true, 1, 60, 3);
}

#[test]
#[ignore = "takes minutes: just power-cuts"]
fn all_power_cuts() {
    prove(false, 10_000, 1, 1);
}

#[test]
#[ignore = "takes minutes: just power-cuts"]
fn all_disk_faults() {
    prove(true, 1000, 60, 12);
}

#[test]
fn a_disk_that_only_pretends_to_sync_is_found_out() {
    let mut trial = Trial::new(1, false);
    let say = |number, kind| Step::Say(vec![(work::OWNER, Task { number, kind }.words())]);
    let mut life = trial.record(&[say(1, Kind::Chat), say(2, Kind::Post), say(3, Kind::Write)], None);
    assert_eq!(trial.broken, []);
    // The lies begin once the first message has been answered.
    let (from, _) = life.events.iter().filter(|(_, event)| matches!(event, Event::Said { .. })).nth(1).unwrap();
    for (inode, op) in &mut life.log[*from..] {
        if matches!((inode, &op), (Inode::File(_), Op::Sync)) {
            *op = Op::Write(0, [].into());
        }
    }
    let moments: Vec<_> = life.events.iter().map(|(at, _)| *at).filter(|at| at > from).collect();
    let (mut found, wanted) = (BTreeSet::new(), BTreeSet::from([Broken::Lost, Broken::Repeated, Broken::Torn]));
    for moment in moments.iter().cycle().take(300) {
        trial.cut(&life, &|at| at == *moment, false);
        found.extend(trial.broken.drain(..).map(|(broken, _)| broken));
        if found.is_superset(&wanted) {
            return;
        }
    }
    panic!("found only {found:?}");
}
