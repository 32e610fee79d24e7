//! Gives libFuzzer the check that `CHECK` names, and puts its samples in the folder `CORPUS`. Without `CHECK`, it lists
//! the names.
#![no_main]

use std::sync::OnceLock;
use std::{env, fs, process};

use peaclaw::testing::fuzz::checks;

static RUN: OnceLock<fn(&[u8]) -> Option<()>> = OnceLock::new();

fn choose() {
    let Ok(name) = env::var("CHECK") else {
        checks().for_each(|check| println!("{}", check.name));
        process::exit(0);
    };
    let check = checks().find(|check| check.name == name).expect("no check has that name");
    let corpus = env::var("CORPUS").expect("CORPUS is not set");
    for (number, sample) in check.samples.iter().enumerate() {
        fs::write(format!("{corpus}/sample-{number}"), sample).expect("the corpus cannot be written");
    }
    RUN.get_or_init(|| check.run);
}

libfuzzer_sys::fuzz_target!(init: choose(), |bytes: &[u8]| {
    RUN.wait()(bytes);
});
