//! A year of 200 jobs on a board whose power and clock cannot be trusted. The expected times are another
//! implementation's, and every one must end up in exactly one run or report.

use std::time::Duration;

use fastrand::Rng;
use jiff::tz::TimeZone;

use crate::schedule::tests::reminder;
use crate::schedule::{Job, Schedule, Step, phrase};
use crate::types::UnixMs;

const START: i64 = 1_735_689_600_000;
const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;
const END: i64 = START + 365 * DAY;

struct Stored {
    label: &'static str,
    /// As the last commit left it.
    job: Vec<u8>,
    /// Lost with the power, and when the clock is set.
    wake_at: Option<UnixMs>,
    expected: Vec<i64>,
    /// How many of those have been run or reported.
    accounted: usize,
}

#[derive(Debug, Default)]
struct Tally {
    on_time: usize,
    late: usize,
    missed: usize,
    skipped: usize,
    cuts: usize,
    jumps: usize,
}

struct Board {
    jobs: Vec<Stored>,
    random: Rng,
    /// The true time, and how far the clock is from it.
    time: i64,
    error: i64,
    /// When the power last came back or the clock was last set, by the clock.
    steady_since: i64,
    tally: Tally,
}

fn read_job(number: usize, line: &'static str) -> Stored {
    let [zone, schedule, gaps] = line.split(';').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let (zone, start) = (TimeZone::get(zone).unwrap(), UnixMs(START));
    let mut job = reminder(match schedule.strip_prefix("cron ") {
        Some(expression) => Schedule::cron(expression, None, &zone).unwrap(),
        None => phrase::when(schedule, start, &zone).unwrap().0,
    });
    (job.max_late, job.keep) = (number.is_multiple_of(3).then_some(Duration::from_secs(600)), true);
    job.plan(start, &zone);
    let (mut expected, mut time) = (Vec::new(), START);
    for gap in gaps.split_whitespace() {
        let (minutes, count) = gap.split_once('*').unwrap_or((gap, "1"));
        for _ in 0..count.parse().unwrap() {
            time += minutes.parse::<i64>().unwrap() * MINUTE;
            expected.push(time);
        }
    }
    let label = line.rsplit_once(';').unwrap().0;
    Stored { label, job: postcard::to_stdvec(&job).unwrap(), wake_at: job.wake_at(start), expected, accounted: 0 }
}

impl Board {
    fn clock(&self) -> UnixMs {
        UnixMs(self.time + self.error)
    }

    /// Sets the clock, as a start or the network does. The scheduler then reads every job again.
    fn set_error(&mut self, error: i64) {
        self.error = error;
        let now = self.clock();
        self.steady_since = now.0;
        for stored in &mut self.jobs {
            stored.wake_at = postcard::from_bytes::<Job>(&stored.job).unwrap().wake_at(now);
        }
    }

    /// Lets time pass. With `cut`, the power fails before about half of the jobs have committed their step.
    fn run(&mut self, length: i64, cut: bool) {
        let until = (self.time + length).min(END - 1).max(self.time);
        // Nothing but its own step changes a job, so each can be taken through the stretch alone.
        for index in 0..self.jobs.len() {
            let mut now = self.clock();
            while let Some(at) = self.jobs[index].wake_at.filter(|at| at.0 <= until + self.error) {
                now = now.max(at);
                if cut && self.random.bool() {
                    break;
                }
                self.step(index, now);
            }
        }
        self.time = until;
    }

    fn step(&mut self, index: usize, now: UnixMs) {
        let stored = &mut self.jobs[index];
        let mut job: Job = postcard::from_bytes(&stored.job).unwrap();
        let (firing, count) = match job.advance(now, &TimeZone::UTC) {
            Some(Step::Run(firing)) if firing.late => (firing, &mut self.tally.late),
            Some(Step::Run(firing)) => (firing, &mut self.tally.on_time),
            Some(Step::Miss(firing)) => (firing, &mut self.tally.missed),
            other => panic!("{}: {other:?} at {now:?}", stored.label),
        };
        *count += 1;
        self.tally.skipped += firing.skipped;
        stored.accounted += firing.skipped + 1;
        let context = || format!("{} at {}", stored.label, now.display(&TimeZone::UTC));
        assert_eq!(stored.expected.get(stored.accounted - 1), Some(&firing.due.0), "{}", context());
        assert!(firing.due == now || now.0 == self.steady_since, "not on time: {}", context());
        assert!(firing.due <= now && firing.late == (now.0 - firing.due.0 > MINUTE), "{}", context());
        (stored.job, stored.wake_at) = (postcard::to_stdvec(&job).unwrap(), job.wake_at(now));
    }

    fn outage(&mut self) {
        self.run(0, true);
        let longest = self.random.choice([MINUTE, 180 * MINUTE, 180 * MINUTE, 5 * DAY]).unwrap();
        let off = self.random.i64(1000..longest).min(END - 1 - self.time);
        self.time += off;
        self.tally.cuts += 1;
        // With a battery, from the time of the cut, from some weeks ago, or from 1970.
        let errors = [0, -off, -self.random.i64(DAY..90 * DAY), -self.time];
        let error = self.random.choice(errors).unwrap();
        self.set_error(error);
    }
}

#[test]
fn f5_f26_f27_every_due_run_of_a_year_is_made_once_or_reported() {
    let lines = include_str!("year.txt").lines().filter(|line| !line.starts_with('#'));
    let jobs: Vec<_> = lines.enumerate().map(|(number, line)| read_job(number, line)).collect();
    assert_eq!(jobs.len(), 200);
    let (random, tally) = (Rng::with_seed(6), Tally::default());
    let mut board = Board { jobs, random, time: START, error: 0, steady_since: START, tally };
    while board.time < END - 7 * DAY {
        let calm = board.random.i64(MINUTE..6 * DAY);
        board.run(calm, false);
        if board.random.bool() {
            board.outage();
        } else {
            let error = board.random.i64(-120 * MINUTE..120 * MINUTE);
            board.set_error(error);
        }
        if board.random.u8(..4) == 0 {
            // The power fails again while the backlog is being worked off.
            board.outage();
        }
        let adrift = board.random.i64(1000..240 * MINUTE);
        board.run(adrift, false);
        board.tally.jumps += usize::from(board.error != 0);
        board.set_error(0);
    }
    board.run(END, false);
    for stored in &board.jobs {
        assert_eq!(stored.accounted, stored.expected.len(), "{}", stored.label);
    }
    let Tally { on_time, late, missed, skipped, cuts, jumps } = board.tally;
    println!("{:?}", board.tally);
    assert!(on_time > 20_000 && late.min(missed).min(skipped) > 100 && cuts.min(jumps) > 50, "{:?}", board.tally);
}
