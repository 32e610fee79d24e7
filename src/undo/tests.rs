use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::ledger::Ledger;
use super::look::{Stamps, look};
use super::losses::Losses;
use super::plan::Plan;
use super::restore::{Doubtful, restore};
use super::step::{Author, Occasion, Selection, Time, Turn, TurnId};
use super::writers::{Scope, TICK, Watch, Writer, Writers};
use crate::types::UnixMs;
use crate::workspace::Workspace;

struct Bench {
    base: TempDir,
    workspace: Workspace,
    now: UnixMs,
    share: u64,
}

impl Bench {
    fn new(share: u64) -> Self {
        let base = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        Self { workspace: Workspace::open(&base.path().join("in")).unwrap(), base, now: UnixMs::now(), share }
    }

    fn ledger(&self) -> Ledger<'_> {
        Ledger::open(&self.base.path().join("undo"), &self.workspace, self.now).unwrap().with_share(self.share)
    }

    /// Gives the number of files that it found no room for.
    fn turn(&self, name: &str, work: impl FnOnce(&Path)) -> usize {
        let mut writers = Writers::default();
        look(&mut self.ledger(), &Scope::Anywhere, Stamps::Always, &writers, &mut Losses::default()).unwrap();
        let began = UnixMs::now();
        work(&self.base.path().join("in"));
        let turn = Turn { id: TurnId::of(name), occasion: Occasion::Unknown };
        let author = Author::Tool { name: "exec".into(), turn, began };
        writers.add(Writer { author, scope: Scope::Anywhere, activity: Arc::default(), watch: Watch::Whole });
        look(&mut self.ledger(), &Scope::Anywhere, Stamps::Always, &writers, &mut Losses::default())
            .unwrap()
            .others
            .count
    }

    fn write(&self, name: &str, file: &str, content: &[u8]) -> usize {
        self.turn(name, |root| fs::write(root.join(file), content).unwrap())
    }

    fn keeps(&self, name: &str) -> bool {
        Plan::of(&self.ledger(), Selection::Turn(TurnId::of(name))).unwrap().is_some()
    }

    fn undo(&self, name: &str) {
        let ledger = self.ledger();
        let plan = Plan::of(&ledger, Selection::Turn(TurnId::of(name))).unwrap().unwrap();
        assert!(restore(&ledger, plan, Doubtful::Leave).unwrap().failure.is_none());
    }

    fn used(&self) -> u64 {
        let files = fs::read_dir(self.base.path().join("undo/kept")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }
}

#[test]
fn a_turn_is_kept_for_thirty_days_and_no_leap_of_the_clock_ends_that() {
    let mut bench = Bench::new(1 << 30);
    let today = bench.now;
    bench.write("first", "file", b"first");
    for (number, wrong) in [today.plus(3650 * Time::DAY), UnixMs(0), today].into_iter().enumerate() {
        bench.now = wrong;
        bench.write("leap", "file", &[number as u8]);
        assert!(bench.keeps("first"));
    }
    for day in 1..=31 {
        assert!(bench.keeps("first"), "{day}");
        bench.now = today.plus(day * Time::DAY);
        bench.write("daily", "file", &[day as u8; 2]);
    }
    assert!(!bench.keeps("first") && !bench.keeps("leap"));
    assert_eq!(fs::read_dir(bench.base.path().join("undo/kept")).unwrap().count(), 31 + 32);
}

#[test]
fn the_oldest_turns_make_room_but_never_those_of_the_last_day() {
    let mut bench = Bench::new(1 << 20);
    bench.write("made", "precious", &[1; 200_000]);
    bench.turn("deleted", |root| fs::remove_file(root.join("precious")).unwrap());
    let refused: usize = (0..20).map(|number| bench.write("flood", "junk", &[number; 200_000])).sum();
    assert!(refused == 1 && bench.used() <= bench.share, "{refused} {}", bench.used());
    bench.undo("deleted");
    assert_eq!(fs::read(bench.base.path().join("in/precious")).unwrap(), [1; 200_000]);

    for number in 0..20 {
        bench.now = bench.now.plus(Duration::from_secs(20 * 3600));
        bench.write(&number.to_string(), "junk", &[number; 200_000]);
        assert!(bench.used() <= bench.share);
    }
    assert!(!bench.keeps("deleted") && bench.keeps("18"));
    bench.undo("19");
    assert_eq!(fs::read(bench.base.path().join("in/junk")).unwrap(), [18; 200_000]);
}

#[test]
fn a_folder_that_was_made_again_and_later_moved_goes_back() {
    let bench = Bench::new(1 << 30);
    bench.turn("made", |root| fs::create_dir(root.join("folder")).and(fs::write(root.join("file"), "kept")).unwrap());
    bench.turn("made again", |root| {
        fs::create_dir(root.join("new")).and(fs::rename(root.join("new"), root.join("folder"))).unwrap();
    });
    // Only what is older than the command counts as moved.
    std::thread::sleep(2 * TICK);
    let before = picture(&bench.base.path().join("in"));
    bench.turn("moved", |root| {
        fs::remove_file(root.join("file")).and(fs::rename(root.join("folder"), root.join("file"))).unwrap();
    });
    bench.turn("looking", |_| {});
    bench.undo("moved");
    assert_eq!(picture(&bench.base.path().join("in")), before);
}

#[test]
fn a_folder_of_any_size_is_listed_whole_and_in_order() {
    let bench = Bench::new(0);
    (0..20_000).for_each(|number| drop(fs::File::create(bench.base.path().join(format!("in/{number}"))).unwrap()));
    let mut paths = Vec::new();
    let mut visit = |path: &crate::workspace::TreePath, _: &_, _: &crate::workspace::Spot| {
        paths.push(path.clone());
        Ok(())
    };
    bench.workspace.survey(&|_| true, &mut visit).unwrap();
    assert!(paths.len() == 20_000 && paths.is_sorted_by(|one, next| one < next));
}

/// Every kind of entry with its mode and content.
fn picture(root: &Path) -> Vec<(std::path::PathBuf, u32, Vec<u8>)> {
    use std::os::unix::fs::MetadataExt;
    let mut all = Vec::new();
    for path in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        let link = fs::read_link(&path).map(|target| target.into_os_string().into_encoded_bytes());
        all.push((path.clone(), found.mode(), link.or_else(|_| fs::read(&path)).unwrap_or_default()));
        if found.is_dir() {
            all.extend(picture(&path));
        }
    }
    all.sort();
    all
}

#[test]
fn any_turns_undone_from_the_newest_leave_what_was_there() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    for seed in 0..8 {
        let (bench, mut random) = (Bench::new(1 << 30), fastrand::Rng::with_seed(seed));
        let (root, mut pictures) = (bench.base.path().join("in"), Vec::new());
        for turn in 0..6 {
            pictures.push(picture(&root));
            for _call in 0..2 {
                bench.turn(&turn.to_string(), |root| {
                    fs::write(root.join("count"), random.u64(..).to_string()).unwrap();
                    for _ in 0..12 {
                        let mut path = || {
                            let names = (0..random.usize(1..4)).map(|_| random.choice(["a", "a.b", "b"]).unwrap());
                            names.fold(root.to_owned(), |path, name| path.join(name))
                        };
                        let (one, other) = (path(), path());
                        let done = match random.u8(..8) {
                            0 | 1 => fs::write(one, [random.u8(..3)]),
                            2 | 3 => fs::create_dir_all(one),
                            4 => fs::remove_file(&one).or_else(|_| fs::remove_dir_all(&one)),
                            5 => fs::rename(one, other),
                            6 => symlink(other, one),
                            _ => fs::set_permissions(one, fs::Permissions::from_mode(0o700 | random.u32(..0o100))),
                        };
                        done.ok();
                    }
                });
                // What is older than a command is judged otherwise.
                std::thread::sleep(TICK * (seed % 2 * 2) as u32);
            }
        }
        for (turn, before) in pictures.iter().enumerate().rev() {
            bench.undo(&turn.to_string());
            bench.turn("looking", |_| {});
            assert_eq!(picture(&root), *before, "seed {seed}, turn {turn}");
        }
    }
}
