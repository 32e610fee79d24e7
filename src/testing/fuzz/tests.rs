use std::panic::catch_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::resource::{UsageWho, getrusage};

use super::{Check, checks};

/// For one input, in processor time.
const PATIENCE: Duration = Duration::from_secs(30);
/// A shorter time says nothing of growth.
const NOISE: Duration = Duration::from_millis(300);

/// What breaks parsers, whatever their syntax.
const AWKWARD: &str = "\n,\r\n,\r,\0,\t, ,\",',`,\\,[,],{,},(,),<,>,&,*,_,|,:,.,/,#,-,=,é,😀,İ,\u{200b},\u{feff},\x1b,\
    0,-1,4294967296,9223372036854775807,18446744073709551615,null";

fn stretch<'a>(bytes: &'a [u8], longest: usize, random: &mut Rng) -> &'a [u8] {
    let rest = &bytes[random.usize(..=bytes.len())..];
    &rest[..random.usize(1..=longest).min(rest.len())]
}

fn sample(check: &Check, random: &mut Rng) -> &'static [u8] {
    check.samples[random.usize(..check.samples.len())]
}

fn mutant(check: &Check, random: &mut Rng) -> Vec<u8> {
    let (mut input, awkward) = (sample(check, random).to_vec(), AWKWARD.split(',').collect::<Vec<_>>());
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=input.len());
        let word = input[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let (removed, added) = match random.u8(..7) {
            0 => (1, vec![random.u8(..)]),
            1 => (1 << random.u8(..9), Vec::new()),
            2 => (0, stretch(&input[at..], 12, random).repeat(1 << random.u8(..8))),
            3 => (0, stretch(sample(check, random), 40, random).to_vec()),
            kind => (if kind == 4 { 0 } else { word }, awkward[random.usize(..awkward.len())].into()),
        };
        input.splice(at..input.len().min(at + removed), added);
    }
    input
}

/// `sample` with the stretch at `at` repeated to fill `size` bytes.
fn swollen(sample: &[u8], at: usize, length: usize, size: usize) -> Vec<u8> {
    let piece = &sample[at..sample.len().min(at + length)];
    [&sample[..at], &piece.repeat(size / piece.len()), &sample[at..]].concat()
}

/// Says which input broke the check, if one did.
fn fault(check: &Check, input: &[u8]) -> Option<String> {
    let shown = || input[..input.len().min(2000)].escape_ascii();
    catch_unwind(|| (check.run)(input)).err().map(|_| format!("{} fails on b\"{}\"", check.name, shown()))
}

fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_sample_is_accepted_so_that_its_invariants_are_reached() {
    let samples = checks().flat_map(|check| check.samples.iter().map(move |sample| (check, sample)));
    assert_none(samples.filter_map(|(check, sample)| {
        let refused = || (check.run)(sample).is_none().then(|| format!("{}: {}", check.name, sample.escape_ascii()));
        fault(check, sample).or_else(refused)
    }));
}

#[test]
fn invariants_hold_for_mutated_samples() {
    assert_none(
        checks().filter_map(|check| (0..200).find_map(|seed| fault(check, &mutant(check, &mut Rng::with_seed(seed))))),
    );
}

/// An overflow ends the whole test program.
#[test]
fn deep_nesting_overflows_no_stack() {
    assert_none(checks().flat_map(|check| {
        let sample = check.samples[0];
        b"[{<>.".iter().filter_map(move |opening| {
            let at = sample.iter().position(|byte| byte == opening)?;
            // A tag, an object's first key or a dotted name is repeated whole.
            let end =
                if b"{<.".contains(opening) { sample[at + 1..].iter().position(|b| b":>.".contains(b)) } else { None };
            fault(check, &swollen(sample, at, end.map_or(1, |end| end + 1 + usize::from(*opening != b'.')), 20_000))
        })
    }));
}

/// Processor time, which other programs hardly change.
fn used(who: UsageWho) -> Duration {
    let time = getrusage(who).unwrap().user_time();
    Duration::from_secs(time.tv_sec() as u64) + Duration::from_micros(time.tv_usec() as u64)
}

/// `None` if it is still running after `PATIENCE`. A thread cannot be stopped, so it then runs until the program ends.
fn cost(check: &'static Check, input: Vec<u8>) -> Option<Duration> {
    let ((done, result), start) = (mpsc::channel(), used(UsageWho::RUSAGE_SELF));
    thread::spawn(move || {
        (check.run)(&input);
        done.send(used(UsageWho::RUSAGE_THREAD))
    });
    loop {
        match result.recv_timeout(Duration::from_secs(1)) {
            Err(RecvTimeoutError::Timeout) if used(UsageWho::RUSAGE_SELF) - start > PATIENCE => return None,
            Err(RecvTimeoutError::Timeout) => {}
            result => return Some(result.expect("the check panicked")),
        }
    }
}

/// `CHECKS` may name some, with spaces between them.
#[test]
#[ignore = "slow and timed: `just input-growth`"]
fn eight_times_the_input_never_costs_thirty_times_the_time() {
    let names = std::env::var("CHECKS").unwrap_or_default();
    let named = |name| checks().find(|check| check.name == name).unwrap_or_else(|| panic!("no check is named {name}"));
    let chosen: Vec<_> = names.split_whitespace().map(named).collect();
    let mut faults = Vec::new();
    for check in if chosen.is_empty() { checks().collect() } else { chosen } {
        eprint!("{:20}", check.name);
        let (mut slowest, earlier) = (Duration::ZERO, faults.len());
        for seed in 0..40 {
            let mut random = Rng::with_seed(seed);
            let sample = sample(check, &mut random);
            let (at, length) = (random.usize(..sample.len()), 1 << random.u8(..6));
            let shown = format!("more of byte {at} on in {}", swollen(sample, at, length, 3 * length).escape_ascii());
            let cost = |size| {
                cost(check, swollen(sample, at, length, size))
                    .unwrap_or_else(|| panic!("{}{}: over {PATIENCE:?} for {shown}", faults.concat(), check.name))
            };
            let large = cost(64 << 10);
            slowest = slowest.max(large);
            if let Some(small) = (large > NOISE).then(|| cost(8 << 10)).filter(|small| large > 30 * *small) {
                faults.push(format!("{}: {small:?}, then {large:?}, for {shown}\n", check.name));
                break;
            }
        }
        eprintln!("{:6} ms at most  {}", slowest.as_millis(), if faults.len() > earlier { "FAILED" } else { "ok" });
    }
    assert!(faults.is_empty(), "{}", faults.concat());
}
