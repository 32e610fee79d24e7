//! Installing from a fake ClawHub, which the registry's own client checks where that is installed.

use std::process::Command;
use std::sync::{Arc, Mutex};

use super::install::zip;
use super::*;

const TOKEN: &str = "hub-token-0001";

/// Who has a skill `tides`, and its latest version. Some publishers' names say how the registry treats them.
type Published = Arc<Mutex<Vec<(&'static str, &'static str)>>>;

fn hub(published: Published) -> Server {
    Server::new(Scheme::Http, move |exchange: &mut Exchange| {
        let address = url::Url::parse(&format!("http://hub{}", exchange.path)).unwrap();
        let given =
            |name: &str| address.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let mut named = published.lock().unwrap().clone();
        named.retain(|(handle, _)| given("ownerHandle").is_none_or(|wanted| wanted == *handle));
        let plain = [("Content-Type".into(), "text/plain; charset=utf-8".into())];
        if exchange.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
            return exchange.answer(401, &[], "");
        }
        match (address.path().trim_start_matches("/api/v1"), &named[..]) {
            ("/search", all) if ["sea & tide", "tides"].contains(&&*given("q").unwrap()) => {
                let hit = |(place, (handle, version)): (u32, &(&str, &str))| {
                    json!({"source": "clawhub", "slug": "tides", "ownerHandle": handle, "version": version,
                        "summary": "By the sea", "downloads": 100 * place, "score": 1})
                };
                let foreign = json!({"source": "skills-sh", "slug": "elsewhere", "score": 1});
                let hits: Vec<_> = (1..).zip(all).map(hit).chain([foreign]).collect();
                exchange.answer_json(200, &json!({"results": hits}));
            }
            ("/skills/tides", [(handle, version)]) => {
                let skill = json!({"slug": "tides", "displayName": "Tides", "tags": {}, "stats": {}, "createdAt": 1, "updatedAt": 1});
                let latest =
                    (!version.is_empty()).then(|| json!({"version": version, "createdAt": 1, "changelog": ""}));
                let moderation = json!({"isSuspicious": *handle == "suspect", "isMalwareBlocked": *handle == "crook"});
                let detail = json!({"skill": skill, "latestVersion": latest, "owner": {"handle": handle}, "moderation": moderation});
                exchange.answer_json(200, &detail);
            }
            ("/skills/tides", several @ [_, ..]) => {
                let one = |(handle, _): &(&str, &str)| json!({"ownerHandle": handle, "slug": "tides", "ref": format!("@{handle}/tides"), "url": "a page"});
                let matches: Vec<_> = several.iter().map(one).collect();
                exchange.answer_json(
                    409,
                    &json!({"code": "AMBIGUOUS_SKILL_SLUG", "message": "Several.", "matches": matches}),
                );
            }
            ("/skills/tides/install", [("on-github", _)]) => {
                let github = json!({"repo": "a/b", "path": "c", "commit": "d", "contentHash": "e", "sourceUrl": "https://code.example/c"});
                exchange
                    .answer_json(200, &json!({"ok": true, "slug": "tides", "installKind": "github", "github": github}));
            }
            ("/skills/tides/install", [_]) => {
                let archive = json!({"version": "0.9", "downloadUrl": "/api/v1/download"});
                exchange.answer_json(
                    200,
                    &json!({"ok": true, "slug": "tides", "installKind": "archive", "archive": archive}),
                );
            }
            ("/download", [("unscanned", _)]) => exchange.answer(423, &plain, "A security scan is pending."),
            ("/download", [(handle, _)]) if given("slug").unwrap() == "tides" => {
                let place = format!("/files?ownerHandle={handle}&version={}", given("version").unwrap());
                exchange.answer(302, &[("Location".into(), place)], "");
            }
            ("/download", [_, _, ..]) => exchange.answer(409, &plain, "Ambiguous skill slug"),
            ("/files", _) => {
                let version = given("version").unwrap();
                let text = manifest("tides", &format!("Version {version}"), "");
                exchange.answer_bytes(200, &[], &zip(&[("SKILL.md", &text), (&format!("only-{version}"), "x")]));
            }
            _ => exchange.answer(404, &plain, "Skill not found"),
        }
    })
}

fn rig(hub: &Server) -> Rig {
    obedient(&format!("[skills]\nregistry = '{}'\ntoken = '{TOKEN}'", hub.url))
}

fn crowded_hub() -> Server {
    let flagged = [("suspect", "3.0"), ("crook", "4.0"), ("unscanned", "5.0"), ("on-github", ""), ("untagged", "")];
    hub(Published::new([&[("first", "1.0"), ("second", "2.0")], &flagged[..]].concat().into()))
}

#[test]
fn a_skill_is_found_installed_and_updated_from_the_registry() {
    if !installed("python3") {
        return;
    }
    let latest = Published::new(vec![("first", "1.1")].into());
    let hub = hub(latest.clone());
    let rig = rig(&hub);
    assert_has(&rig.cli(&["skills", "search", "sea & tide"]).ok(), "@first/tides 1.1, 100 downloads\n  By the sea");
    assert_has(&rig.ask(OWNER, "/skills search sea & tide").text, "By the sea");
    assert_has(&rig.cli(&["skills", "install", "absent", "--yes"]).stderr, "no such skill");
    rig.cli(&["skills", "install", "tides", "--version", "1.0", "--yes"]).ok();
    assert_has(&rig.cli(&["skills", "info", "tides"]).ok(), "@first/tides 1.0");
    assert_has(&rig.cli(&["skills", "update", "--yes"]).stderr, "Drops: only-1.0");
    assert!(!Path::new(&installed_path(&rig, "tides/only-1.0")).exists());
    assert_has(&rig.cli(&["skills", "update", "tides"]).ok(), "up to date");

    *latest.lock().unwrap() = vec![("first", "2.0")];
    rig.say(OWNER, "/skills update tides");
    let prompt = rig.expect(OWNER, "Install this skill?");
    assert_eq!(info(&rig, "tides")["description"], "Version 1.1");
    rig.telegram.press(&prompt, "Install", OWNER);
    rig.expect(OWNER, "Installed");
    assert!(rig.model.requests().is_empty());

    *latest.lock().unwrap() = vec![("second", "3.0")];
    assert_eq!(rig.cli(&["skills", "update", "--yes"]).code, Some(1));
    hub.go_down();
    assert_has(&rig.cli(&["skills", "update", "--yes"]).stderr, "I could not reach the registry");
    assert_eq!(info(&rig, "tides")["description"], "Version 2.0");
}

#[test]
fn a_name_that_several_publishers_use_is_asked_about() {
    if !installed("python3") {
        return;
    }
    let hub = hub(Published::new(vec![("first", "1.0"), ("second", "2.0")].into()));
    let rig = rig(&hub);
    let refusal = rig.cli(&["skills", "install", "tides", "--yes"]).stderr;
    assert_has(&refusal, "@second/tides 2.0, 200 downloads\n  By the sea\n@first/tides 1.0");
    assert!(!rig.cli(&["skills", "search", "tides"]).ok().contains("elsewhere"));

    let mut terminal = Pty::spawn(rig.command(&["skills", "install", "tides"]));
    terminal.answer("Which one?", "2");
    terminal.answer("Install?", "y");
    terminal.expect("Installed the skill");
    assert_has(&rig.cli(&["skills", "info", "tides"]).ok(), "@first/tides 1.0");
    assert_has(&rig.cli(&["skills", "update", "tides"]).ok(), "up to date");

    rig.say(OWNER, "/skills install tides");
    rig.telegram.press(&rig.expect(OWNER, "Which do you mean?"), "@second/tides", OWNER);
    let prompt = rig.expect(OWNER, "Install this skill?");
    assert_has(&prompt.text, "Replaces the installed skill tides, from the registry, @first/tides");
    rig.telegram.press(&prompt, "Install", OWNER);
    rig.expect(OWNER, "Installed");
    assert_eq!(info(&rig, "tides")["description"], "Version 2.0");
    assert!(rig.model.requests().is_empty());

    assert_has(&call(&rig, "skills", json!({"action": "install", "name": "tides"})), "@second/tides, @first/tides");
    wait_until(|| rig.telegram.showing(OWNER, "Which do you mean?").len() == 2);
    assert_has(&call(&rig, "skills", json!({"action": "install", "slug": "First/tides"})), "waits for the owner");
}

#[test]
fn what_the_registry_says_of_a_skill_is_heeded() {
    if !installed("python3") {
        return;
    }
    let hub = crowded_hub();
    let rig = rig(&hub);
    for (publisher, why) in [
        ("crook", "malware"),
        ("suspect", "flagged it as suspicious"),
        ("unscanned", "A security scan is pending."),
        ("on-github", "https://code.example/c"),
        ("nobody", "no such skill"),
    ] {
        assert_has(&rig.cli(&["skills", "install", &format!("@{publisher}/tides"), "--yes"]).stderr, why);
        assert!(!Path::new(&installed_path(&rig, "tides")).exists());
    }
    assert_has(&rig.cli(&["skills", "install", "@crook/tides", "--yes", "--force"]).stderr, "malware");
    rig.cli(&["skills", "install", "@untagged/tides", "--yes"]).ok();
    assert_eq!(info(&rig, "tides")["description"], "Version 0.9");
    rig.say(OWNER, "/skills install @suspect/tides");
    assert_has(&rig.expect(OWNER, "Install this skill?").text, "flagged it as suspicious");
}

/// It needs `npm install --global clawhub`, 0.23 or later.
#[test]
fn the_registry_s_own_client_takes_the_fake_for_the_registry() {
    if Command::new("clawhub").arg("--cli-version").output().is_err() {
        return skip("clawhub is not installed");
    }
    if !installed("python3") {
        return;
    }
    let (hub, rig) = (crowded_hub(), Rig::new());
    put(&rig.path("clawhub.json"), json!({"registry": hub.url, "token": TOKEN}).to_string());
    let run = |words: &[&str]| {
        let mut command = Command::new("clawhub");
        command
            .args(["--registry", &hub.url, "--site", &hub.url, "--no-input", "--workdir"])
            .arg(rig.path(""))
            .args(words);
        command.env("CLAWHUB_CONFIG_PATH", rig.path("clawhub.json")).env("CLAWHUB_DISABLE_TELEMETRY", "1");
        let output = command.env("HOME", rig.path("")).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_has(&run(&["search", "tides"]), "@second");
    assert_has(&run(&["install", "tides"]), "clawhub install @second/tides");
    assert_has(&run(&["install", "@crook/tides"]), "malware");
    assert_has(&run(&["install", "@suspect/tides"]), "suspicious");
    for (name, file) in [("@second/tides", "only-2.0"), ("@untagged/tides", "only-0.9")] {
        assert_has(&run(&["install", name]), "Installed");
        assert!(rig.path("skills").join(name).join(file).exists());
    }
}
