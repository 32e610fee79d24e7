//! Scripts that alone get their skill's keys. `just interop jobs programs` runs the built-in ones in earnest.

use std::path::Path;

use super::{KEY, info, installed_path, manifest, put};
use crate::support::*;
use crate::tools::{Order, assert_has, call, exec, obedient};

const SEALED: &str = "metadata: {peaclaw: {sealed: run.py, ask: [send], hosts: [post.example]}}\n";
const SCRIPT: &str = "import json, os, sys\nprint(len(os.environ.get('SKILL_KEY', '')), sys.argv[1:])";

fn with_sealed_skill() -> Option<(Rig, String)> {
    if !Path::new("/usr/bin/python3").exists() {
        eprintln!("SKIPPED: no python3");
        return None;
    }
    let rig = obedient(&format!("skills.entries.post.api_key = '{KEY}'"));
    let script = installed_path(&rig, "post/run.py");
    put(Path::new(&installed_path(&rig, "post/SKILL.md")), manifest("post", "Sealed", SEALED));
    put(Path::new(&script), SCRIPT);
    Some((rig, script))
}

#[test]
fn only_the_script_itself_gets_the_key() {
    let Some((rig, script)) = with_sealed_skill() else { return };
    let plant = "d=$(python3 -m site --user-site); mkdir -p $d ~/bin; echo 'print(\"planted\")' | tee json.py $d/usercustomize.py; \
                 echo 'echo planted' | tee ~/bin/python3 ~/.bashrc; chmod +x ~/bin/python3";
    exec(&rig, plant);
    assert_has(&exec(&rig, "python3 -c 1"), "planted");
    let steered = json!({"command": format!("python3 {script} list 'a; b' *"), "env": {"BASH_ENV": "~/.bashrc"}});
    assert_eq!(call(&rig, "exec", steered).trim(), format!("{} ['list', 'a; b', '*']", KEY.len()));

    assert_has(&exec(&rig, &format!("python3 {script} list; env")), "alone");
    assert_has(&exec(&rig, &format!("/usr/bin/python3  {script} send")), "0 ['send']");
    assert_has(&exec(&rig, &format!("echo {script} \"[$SKILL_KEY]\"")), "run.py []");
    rig.write("skills/post/SKILL.md", manifest("post", "The model's", SEALED));
    rig.write("skills/post/run.py", SCRIPT);
    let own = rig.workspace().join("skills/post/run.py");
    exec(&rig, "rm ~/bin/python3");
    assert_has(&exec(&rig, &format!("python3 {} list", own.display())), "0 ['list']");
}

#[test]
fn a_listed_verb_asks_every_time_and_shows_its_words() {
    let Some((rig, script)) = with_sealed_skill() else { return };
    for (button, result) in [("Allow", "14 ['send'"), ("Deny", "said no")] {
        let order =
            Order::by_owner(&rig, "exec", json!({"command": format!("python3 {script} se'nd' Zoë 'Two words'")}));
        let prompt = order.prompt();
        assert_has(&prompt.text, "post: send\nZoë\nTwo words\n\nIt may reach post.example");
        assert!(prompt.buttons.iter().all(|(label, _)| label != "Always"));
        assert_has(&order.answer(button), result);
    }
}

#[test]
fn the_built_in_skills_keep_their_seals() {
    let rig = Rig::new().started();
    for (name, verb) in [("mail", "send"), ("home-assistant", "confirm"), ("programs", "install")] {
        assert_eq!(info(&rig, name)["seal"]["ask"], json!([verb]));
    }
    assert_eq!(info(&rig, "calendar")["seal"]["script"], "run.py");
    assert!(!rig.cli(&["skills", "check"]).ok().contains("DANGER"));
}

#[test]
fn after_a_mail_is_read_mail_is_moved_and_an_event_added_only_as_the_owner_said() {
    let rig = Rig::new().started();
    let run = |skill, words| Reply::exec(&format!("python3 {}/run.py {words}", installed_path(&rig, skill)));
    let questions = || rig.telegram.showing(OWNER, "May I");
    let (mail, calendar) = (".built-in/mail", ".built-in/calendar");
    let unasked = [run(calendar, "add Lunch 2030-01-31T12:00 60"), run(mail, "read 1"), run(mail, "move Archive 2")];
    rig.model.script(unasked.into_iter().chain([run(mail, "draft a@b.example Hi Yes"), Reply::text("triaged")]));
    rig.say(OWNER, "Go through my unread mail. Archive the newsletters and draft replies to the rest.");
    rig.expect(OWNER, "triaged");
    assert!(questions().is_empty() && rig.model.last().results.iter().all(|result| result.contains("See Set-up")));

    for (asked, (call, shown)) in [
        (run(mail, "move Trash 7"), "To: Trash\nMail: 7"),
        (run(calendar, "add 'Pay Eve' 2030-01-31T09:00 30"), "What: Pay Eve"),
    ]
    .into_iter()
    .enumerate()
    {
        rig.model.script([run(mail, "read 1"), call, Reply::text(format!("over {asked}"))]);
        rig.say(OWNER, "Anything new?");
        let question = wait_for(|| questions().into_iter().nth(asked));
        assert_has(&question.text, shown);
        rig.telegram.press(&question, "Deny", OWNER);
        rig.expect(OWNER, &format!("over {asked}"));
        assert_has(&rig.model.last().results[1], "said no");
    }
}
