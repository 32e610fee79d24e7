//! The conformance suite of `tests/channels`, against each service's fake. It is in Python so that the services' own
//! client libraries can check the fakes, and `just interop` can run it against real servers.

use std::process::Command;

#[track_caller]
fn conforms(world: &str) {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
    let mut python = Command::new("python3");
    python.args(["-B", &format!("{tests}/channels/{world}.py"), env!("CARGO_BIN_EXE_peaclaw")]);
    let output = python.env("PYTHONPATH", format!("{tests}/sim")).output().expect("these tests need Python 3.11");
    let [said, complained] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && said.contains("nothing twice"), "{said}{complained}");
}

#[test]
fn telegram() {
    conforms("telegram_world");
}

#[test]
fn page() {
    conforms("page_world");
}

#[test]
fn bridge() {
    conforms("fake_bridge");
}

#[test]
fn mail() {
    conforms("fake_mail");
}

#[test]
fn signal() {
    conforms("fake_signal");
}

#[test]
fn irc() {
    conforms("fake_irc");
}

#[test]
fn matrix() {
    conforms("fake_matrix");
}

#[test]
fn discord() {
    conforms("fake_discord");
}

#[test]
fn feishu() {
    conforms("fake_feishu");
}

#[test]
fn whatsapp() {
    conforms("fake_whatsapp");
}

#[test]
fn slack() {
    conforms("fake_slack");
}
