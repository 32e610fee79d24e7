//! `config check`, and the flags that every command takes.

use std::fs;

use crate::support::{MODEL_KEY, Rig, TOKEN, Value, json};

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn check_reports_good_settings_and_starts_nothing() {
    let rig = Rig::new().with("[gateway]\ntoken = 'unused'");
    let output = rig.cli(&["config", "check"]);
    let warning = "gateway.token: this could be guessed";
    assert!(output.stderr.contains(warning), "{output:?}");
    assert!(output.ok().contains("is valid.\nModel: sim/sim\nTelegram: on, owned by 1001"));
    let report = rig.cli(&["config", "check", "--json"]).ok();
    assert_eq!((&parsed(&report)["ok"], &parsed(&report)["model"]), (&json!(true), &json!("sim/sim")));
    assert!(!report.contains(TOKEN) && !report.contains(MODEL_KEY));
    assert!(!rig.state_dir().exists());
}

#[test]
fn unusable_settings_exit_78_with_every_problem() {
    let rig = Rig::new();
    fs::write(rig.settings_path(), "[exec]\nask = 'alwys'\n[agent]\nmodle = 'a/b'\n").unwrap();
    let (output, path) = (rig.cli(&["config", "check"]), rig.settings_path());
    let expected = format!(
        "peaclaw: {0}:2: exec.ask: unknown value; did you mean `always`?\n\
         {0}:4: agent.modle: unknown key; did you mean `model`?\n",
        path.display()
    );
    assert_eq!((output.code, output.stderr), (Some(78), expected));
    let output = rig.cli(&["config", "check", "--json"]);
    let problem = &parsed(&output.stdout)["problems"][1];
    assert_eq!((output.code, &problem["line"], &problem["key"]), (Some(78), &json!(4), &json!("agent.modle")));
    assert_eq!(rig.cli(&["--config", "absent.toml", "config", "check"]).code, Some(78));
}

#[test]
fn a_credential_comes_before_a_file_beside_the_settings() {
    let rig = Rig::new().with("[telegram]\ntoken = { file = 'test.token' }");
    fs::write(rig.path("test.token"), "not a token").unwrap();
    assert_eq!(rig.cli(&["config", "check"]).code, Some(78));
    let credentials = rig.path("home");
    fs::write(credentials.join("test.token"), TOKEN).unwrap();
    rig.with_env("CREDENTIALS_DIRECTORY", credentials.to_str().unwrap()).cli(&["config", "check"]).ok();
}

#[test]
fn a_profile_has_its_own_file_and_state() {
    let rig = Rig::new();
    let report = parsed(&rig.cli(&["--profile", "work", "config", "check", "--json"]).ok());
    assert_eq!((&report["file"], &report["state_dir"]), (&Value::Null, &json!(rig.path("home/.peaclaw-work"))));
    for wrong in
        [&["--profile", "../a", "config", "check"][..], &["--log-level", "loud", "config", "check"], &["dance"]]
    {
        assert_eq!(rig.cli(wrong).code, Some(2), "{wrong:?}");
    }
}
