//! Files as people save and type them, and input beyond its limits.

use std::fs;

use crate::support::*;
use crate::tools::{assert_has, call, obedient};

fn savings(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \t\n").into(),
    ]
}

fn unmarked_utf16(text: &str) -> [Vec<u8>; 2] {
    [u16::to_le_bytes, u16::to_be_bytes].map(|order| text.encode_utf16().flat_map(order).collect())
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

fn check(rig: &Rig, settings: impl AsRef<[u8]>) -> String {
    fs::write(rig.settings_path(), settings).unwrap();
    let output = rig.cli(&["config", "check"]);
    output.stdout + &output.stderr
}

#[test]
fn settings_read_the_same_however_they_were_saved_or_name_the_cause() {
    let rig = Rig::new();
    let text = "# Café\n[agent]\nmodel = ' ollama/crème '\nprompt = 'Small'\n[exec]\nelevated = 'False'\n";
    for bytes in savings(text) {
        assert_has(&check(&rig, bytes), "is valid.\nModel: ollama/crème\n");
    }
    assert_has(&check(&rig, latin1(text)), ":3: agent.model: it has a character that cannot be read. Save the file as");
    assert_has(&check(&rig, latin1(&text.replace('è', "e"))), "is valid.");
    for bytes in unmarked_utf16(text) {
        assert_has(&check(&rig, bytes), "save the file as UTF-8");
    }
}

#[test]
fn settings_beyond_their_limits_are_refused_in_a_few_lines() {
    let rig = Rig::new();
    let numbered = |line: &str, count| (0..count).map(|n| line.replace('N', &format!("{n}"))).collect::<String>();
    for (text, why) in [
        ("#".repeat(300_000), "larger than 256 KB"),
        (format!("a = {}", "[".repeat(100_000)), "not valid TOML"),
        (format!("{}a = 1", "a.".repeat(100_000)), "not valid TOML"),
        (numbered("[agents.aN]\n", 501), "500 keys at most"),
        (numbered("aN = 1\n", 20_000), "and 90 more"),
    ] {
        let said = check(&rig, text);
        assert!(said.contains(why) && said.lines().count() < 12, "{said}");
    }
}

#[test]
fn a_workspace_file_is_read_in_any_case_and_lost_letters_are_owned_up_to() {
    let rig = Rig::new();
    rig.write("Soul.md", &savings("Speak of the café.\nBriefly.\n")[0]);
    rig.write("USER.MD", latin1("Her name is Zoë."));
    rig.cli(&["ask", "ping-a"]).ok();
    let request = rig.model.last().raw;
    assert_has(&request, r"Speak of the café.\nBriefly.\n");
    assert_has(&request, "Her name is Zo\u{fffd}.\\n[Some letters were lost, since this file is not saved as UTF-8.]");
    assert_eq!(rig.read("SOUL.md"), None);
}

#[test]
fn a_skill_reads_the_same_however_it_was_saved_or_typed_or_names_the_cause() {
    let rig = Rig::new();
    let text = "---\nName: tides\nDescription : Tides at the café\nUser-Invocable: No\n\
                Metadata:\n  openclaw:\n    requires:\n      bins: [absent]\n---\nLook.\n";
    for bytes in savings(text) {
        rig.write("skills/x/SKILL.md", bytes);
        let skill: Value = serde_json::from_str(&rig.cli(&["skills", "info", "tides", "--json"]).ok()).unwrap();
        let read = json!([skill["description"], skill["user_invocable"], skill["gates"]["bins"], skill["warning"]]);
        assert_eq!(read, json!(["Tides at the café", false, ["absent"], null]));
    }
    for bytes in unmarked_utf16(text) {
        rig.write("skills/x/SKILL.md", bytes);
        assert_has(&format!("{:?}", rig.cli(&["skills", "check"])), "Save the file as UTF-8");
    }
    rig.write("skills/x/SKILL.md", latin1(text));
    rig.write("skills/y/SKILL.md", format!("---\ndescription: {}\n---\n", "a".repeat(40_000)));
    rig.write("skills/z/Skill.md.txt", text);
    let output = rig.cli(&["skills", "check"]);
    for cause in ["Save the file as UTF-8", "within 32 KB", "Skill.md.txt: rename it to SKILL.md"] {
        assert_has(&format!("{output:?}"), cause);
    }
}

#[test]
fn a_patch_finds_its_lines_among_many_alike_and_too_many_changes_are_refused() {
    let rig = obedient("");
    rig.write("a.txt", "a\n".repeat(200_000) + "b\n");
    let patch =
        |hunks: &str| json!({"input": format!("*** Begin Patch\n*** Update File: a.txt\n{hunks}*** End Patch")});
    assert_has(&call(&rig, "apply_patch", patch(&(" a\n".repeat(500) + "-b\n+c\n"))), "Updated a.txt");
    assert!(rig.read("a.txt").unwrap().ends_with("a\nc\n"));
    assert_has(&call(&rig, "apply_patch", patch(&"@@\n-a\n".repeat(201))), "200 changes");
}
