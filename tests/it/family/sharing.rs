//! An owner lends a skill or a service.

use std::fs;
use std::sync::{Arc, Mutex};

use super::*;

const KEY: &str = "home-token-0123456789";

fn share<'a>(rig: &'a Rig, arguments: Value) -> Turn<'a> {
    let mut all = json!({"action": "share"});
    all.as_object_mut().unwrap().extend(arguments.as_object().unwrap().clone());
    Turn::begin(rig, (SAM, SAM), "share it", "people", all)
}

fn install(rig: &Rig, name: &str, front: &str, files: &[(&str, &str)]) -> String {
    let folder = rig.state_dir().join("skills").join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(
        folder.join("SKILL.md"),
        format!("---\nname: {name}\ndescription: For {name}.\n{front}---\nHow {name} goes."),
    )
    .unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    folder.display().to_string()
}

#[test]
fn the_lights_are_shared_with_one_press_and_taken_back_with_one() {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let home = Server::new(Scheme::Http, move |exchange| {
        seen.lock().unwrap().push(format!("{} {}", exchange.path, exchange.headers["authorization"]));
        let state = json!({"entity_id": "light.hall", "state": "off", "attributes": {}});
        exchange.answer_json(200, &if exchange.method == "POST" { json!([state]) } else { state });
    });
    let rig = household(&format!("skills.entries.home-assistant.api_key = '{} {KEY}'", home.url));
    assert!(!request(&rig, ANNA, ANNA).tools.contains(&"exec".into()));
    share(&rig, json!({"service": "home-assistant"})).allowed("Let the whole family use home-assistant?");
    rig.expect(ANNA, "Sam has shared home-assistant");

    let system = request(&rig, ANNA, ANNA).system;
    let script = system.split("Run `").nth(1).unwrap().split(" VERB").next().unwrap();
    let run = |words: &str| json!({"command": format!("{script} {words}")});
    assert_has(&call(&rig, ANNA, "exec", run("call light.turn_on light.hall")), "Called.");
    assert_has(&call_at_home(&rig, SAM, "exec", run("call light.turn_off light.hall")), "Called.");
    assert!(calls.lock().unwrap().contains(&format!("/api/services/light/turn_on Bearer {KEY}")));
    let unlock = Turn::begin(&rig, (ANNA, ANNA), "go", "exec", run("confirm lock.unlock lock.front"));
    assert_has(&unlock.allowed("lock.front"), "Called.");
    for command in ["env".to_owned(), script.replace("home-assistant", "mail") + " list"] {
        assert_has(&call(&rig, ANNA, "exec", json!({"command": command})), "only a shared skill's script");
    }
    assert_has(&call(&rig, BOB, "exec", run("states")), "Refused");
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains(KEY)));

    press(&rig, &ask(&rig, SAM, "/people"), "Stop sharing", "I no longer share home-assistant");
    assert_has(&call(&rig, ANNA, "exec", run("states")), "Refused");
}

#[test]
fn a_skill_with_scripts_runs_apart_from_all_that_is_the_owners() {
    let rig = household(&format!("skills.entries.keyed.api_key = '{KEY}'"));
    let folder = install(&rig, "dice", "", &[("roll.sh", "echo rolled six")]);
    let other = install(&rig, "diary", "", &[]);
    install(&rig, "keyed", "metadata: {openclaw: {primaryEnv: SOME_KEY}}\n", &[]);
    rig.write("MEMORY.md", "sams-secret");
    for (arguments, why) in [
        (json!({"service": "keyed"}), "would give the key away"),
        (json!({"service": "lights"}), "home-assistant"),
        (json!({"service": "dice", "name": "Bob"}), "Make Bob family first"),
    ] {
        assert_has(&share(&rig, arguments).result(), why);
    }
    share(&rig, json!({"service": "dice", "name": "Anna"})).allowed("Let Anna use dice?");
    let command = format!(
        "sh {folder}/roll.sh; cat MEMORY.md {}/MEMORY.md {other}/SKILL.md; echo $SOME_KEY.",
        rig.workspace().display()
    );
    let result = call(&rig, ANNA, "exec", json!({"command": command}));
    assert!(result.contains("rolled six") && result.trim_end().ends_with("\n."), "{result}");
    assert_has(&call(&rig, ANNA, "read", json!({"path": format!("{folder}/roll.sh")})), "echo rolled");
    call(&rig, ANNA, "read", json!({"path": format!("{folder}/../diary/SKILL.md")}));
    let raw = rig.model.last().raw;
    assert!(raw.contains("How dice goes") && !raw.contains("sams-secret") && !raw.contains("How diary goes"), "{raw}");
    assert!(!request(&rig, HOME, ANNA).tools.contains(&"exec".into()));
    assert_has(&call(&rig, SAM, "people", json!({"action": "unshare", "service": "dice"})), "no longer share dice");
}

#[test]
fn a_shared_server_is_the_only_one_that_a_member_knows_of() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("server.py");
    fs::write(&script, include_str!("../support/mcp.py")).unwrap();
    let server = format!("command = ['python3', {script:?}, '1']\nreadable = [{script:?}]");
    let rig = household(&format!("[mcp.garden]\n{server}\n[mcp.bank]\n{server}"));
    share(&rig, json!({"service": "garden"})).allowed("Let the whole family use garden?");
    assert_has(&call(&rig, ANNA, "mcp", json!({"tool": "garden__Tool0"})), "Tool0 {");
    assert!(!rig.model.last().raw.contains("bank"));
    assert_has(&call(&rig, ANNA, "mcp", json!({"server": "bank"})), "must be one of: garden.");
    assert_has(&call(&rig, ANNA, "bank__Tool0", json!({})), "Refused");
}
