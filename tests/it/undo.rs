//! `/undo`, with default settings.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::*;
use crate::tools::assert_has;

const SECOND_OWNER: i64 = 1002;

fn turn(rig: &Rig, chat: i64, text: &str, calls: impl IntoIterator<Item = Reply>) {
    let done = format!("turn {} done", rig.model.requests().len());
    rig.model.script(calls.into_iter().chain([Reply::text(&done)]));
    rig.say(chat, text);
    rig.expect(chat, &done);
}

fn exec(rig: &Rig, command: &str) {
    turn(rig, OWNER, "go on", [Reply::exec(command)]);
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

/// The answer to a press.
#[track_caller]
fn press(rig: &Rig, on: &Sent, label: &str) -> Sent {
    let last = rig.telegram.sent().last().unwrap().id;
    assert!(on.buttons.iter().any(|(own, _)| own == label), "no {label} on {on:?}");
    rig.telegram.press(on, label, on.chat);
    wait_for(|| rig.telegram.sent().into_iter().find(|sent| sent.chat == on.chat && sent.id > last))
}

#[track_caller]
fn undo(rig: &Rig) -> Sent {
    press(rig, &rig.ask(OWNER, "/undo"), "Undo")
}

fn restart(rig: &Rig) {
    assert!(rig.terminate().success());
    rig.start();
}

fn each_entry<T>(folder: &Path, facts: &dyn Fn(&Path, &fs::Metadata) -> T) -> BTreeMap<PathBuf, T> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        all.insert(path.clone(), facts(&path, &found));
        if found.is_dir() {
            all.extend(each_entry(&path, facts));
        }
    }
    all
}

/// All that an undoing puts back.
fn picture(rig: &Rig) -> BTreeMap<PathBuf, String> {
    each_entry(&rig.workspace(), &|path, found| {
        let content = found.is_file().then(|| (fs::read(path).unwrap(), found.mtime()));
        format!("{:o} {} {:?} {content:?}", found.mode(), found.uid(), fs::read_link(path).ok())
    })
}

/// A command that waits, asleep, until `release`.
fn waiting(rig: &Rig, before: &str, after: &str) -> String {
    let pipe = rig.state_dir().join("home/pipe");
    exec(rig, "mkfifo ~/pipe");
    format!("{before}; read line < {}; {after}", pipe.display())
}

fn release(rig: &Rig) {
    fs::write(rig.state_dir().join("home/pipe"), "go\n").unwrap();
}

/// Until the gateway has seen that the command sleeps, which it looks at every tenth of a second.
fn let_it_sleep() {
    std::thread::sleep(std::time::Duration::from_millis(1200));
}

#[test]
fn a_whole_turn_is_shown_and_taken_back_at_one_press_after_a_restart() {
    let rig = Rig::new().started();
    assert_has(&rig.ask(OWNER, "/undo").text, "nothing to undo");
    exec(
        &rig,
        r#"mkdir -p tax/2025 empty .git locked; echo a > tax/2025/a.pdf; echo b > "$(printf 'tax/caf\351\nb')"
        echo x > .git/HEAD; echo r > run; chmod 750 run; touch -d 2001-02-03 run; ln -s tax/2025 latest
        echo l > locked/file; chmod 555 locked; echo one > list.txt; echo f > swap"#,
    );
    let before = picture(&rig);
    let patch = "*** Begin Patch\n*** Add File: deep/er/new.txt\n+new\n*** Delete File: run\n*** End Patch";
    let calls = [
        Reply::call("edit", json!({"path": "list.txt", "oldText": "one", "newText": "two"})),
        write("latest/a.pdf", "through a link"),
        Reply::call("apply_patch", json!({"input": patch})),
        Reply::exec(
            "chmod 700 locked; rm -rf tax empty .git latest locked swap; mkdir swap; echo >> list.txt > swap/in",
        ),
    ];
    turn(&rig, OWNER, "tidy up", calls);
    turn(&rig, OWNER, "only look", [Reply::exec("ls; touch scratch"), Reply::exec("rm scratch")]);
    let after = picture(&rig);
    restart(&rig);

    let offer = rig.ask(OWNER, "/undo");
    for part in ["after \"tidy up\"", "bring back 7 deleted files", "put back 1 changed", "list.txt", "deep/er/new.txt"]
    {
        assert_has(&offer.text, part);
    }
    assert_eq!(picture(&rig), after);
    let done = press(&rig, &offer, "Undo");
    assert_has(&done.text, "I have undone that.");
    assert_eq!(picture(&rig), before);
    assert_has(&press(&rig, &offer, "Undo").text, "undone already");
    assert_has(&rig.ask(OWNER, "/undo").text, "after \"go on\"");
    press(&rig, &done, "Redo");
    assert_eq!(picture(&rig), after);
}

#[test]
fn an_earlier_turn_is_undone_around_all_that_came_later() {
    let rig = Rig::new().started();
    rig.write("list.txt", "a\nb\nc\n");
    rig.write("gone", "old");
    turn(
        &rig,
        OWNER,
        "first",
        [Reply::exec("sed -i s/a/A/ list.txt; rm gone; mkdir new; echo 1 | tee new/1 new/2 new/3")],
    );
    turn(&rig, OWNER, "second", [Reply::exec("echo d >> list.txt; echo later > new/2; echo 4 > new/4")]);
    rig.write("new/3", "the owner's");
    rig.write("gone", "the owner's");
    assert_has(&rig.ask(OWNER, "/undo").text, "after \"second\"");
    // Saved again, and no different.
    rig.write("new/1", "1\n");

    let list = press(&rig, &rig.ask(OWNER, "/undo"), "Earlier");
    let offer = press(&rig, &list, "2");
    assert_has(&offer.text, "after \"first\"");
    assert_has(&offer.text, "I leave 3 files changed again since");
    press(&rig, &offer, "Undo");
    let files = ["list.txt", "gone", "new/1", "new/2", "new/3", "new/4"].map(|name| rig.read(name).unwrap_or_default());
    assert_eq!(files, ["a\nb\nc\nd\n", "the owner's", "", "later\n", "the owner's", "4\n"]);
}

#[test]
fn what_others_do_while_a_background_command_runs_is_not_its_turns() {
    let rig = Rig::new().with(&format!("telegram.allow_from = [{OWNER}, {SECOND_OWNER}]")).started();
    rig.write("old", "old");
    let command = waiting(&rig, "echo > early", "rm old; echo > late");
    turn(&rig, OWNER, "slow work", [Reply::call("exec", json!({"command": command, "background": true}))]);
    wait_until(|| rig.read("early").is_some());
    let_it_sleep();

    rig.write("by-hand", "the owner's");
    turn(&rig, SECOND_OWNER, "a private matter", [write("by-tool", "2"), Reply::exec("echo 3 > by-command")]);
    let offer = rig.ask(OWNER, "/undo");
    assert!(offer.text.contains("remove 2 new files") && !offer.text.contains("private"), "{}", offer.text);
    rig.model.script([Reply::text("a letter")]);
    let mut document = rig.telegram.file(b"Dear Sir");
    document["file_name"] = "letter.txt".into();
    rig.telegram.post(OWNER, OWNER, json!({"document": document}));
    rig.expect(OWNER, "a letter");

    rig.model.script([Reply::text("it has ended")]);
    release(&rig);
    rig.expect(OWNER, "it has ended");
    let offer = press(&rig, &rig.ask(OWNER, "/undo list"), "2");
    assert_has(&offer.text, "after \"slow work\"");
    let done = press(&rig, &offer, "Undo");
    assert!(rig.read("old").is_some() && rig.read("late").is_some());
    press(&rig, &done, &done.buttons[0].0);
    let exists = ["old", "early", "late", "by-hand", "by-tool", "by-command"].map(|name| rig.read(name).is_some());
    assert_eq!(exists, [true, false, false, true, true, true]);
    assert_eq!(fs::read_dir(rig.workspace().join("media/inbound")).unwrap().count(), 1);
}

#[test]
fn what_either_of_two_commands_may_have_made_is_removed_only_by_a_button_of_its_own() {
    let rig = Rig::new().started();
    rig.write("old", "old");
    let busy = json!({"command": "while :; do sleep 0.001; done", "background": true});
    turn(&rig, OWNER, "keep busy", [Reply::call("exec", busy)]);
    turn(&rig, OWNER, "work", [Reply::exec("sleep 0.2; rm old; echo > whose; sleep 0.2"), write("certain", "")]);
    let done = undo(&rig);
    assert_eq!(["old", "whose", "certain"].map(|name| rig.read(name).is_some()), [true, true, false]);
    press(&rig, &done, "Undo, with the last 1 file");
    assert_eq!(rig.read("whose"), None);
}

#[test]
fn a_command_that_is_stopped_or_cut_off_by_a_crash_can_be_undone() {
    let rig = Rig::new().started();
    rig.write("old", "old");
    for crashes in [false, true] {
        rig.model.script([Reply::exec("rm old; echo > new; sleep 600")]);
        rig.say(OWNER, "go on");
        wait_until(|| rig.read("new").is_some());
        if crashes {
            rig.kill();
            rig.write("by-hand", "the owner's");
            rig.model.script([Reply::text("cut off")]);
            rig.start();
            rig.expect(OWNER, "cut off");
        } else {
            assert_has(&rig.ask(OWNER, "/stop").text, "Stopped");
        }
        let done = undo(&rig);
        assert_eq!(["old", "new", "by-hand"].map(|name| rig.read(name).is_some()), [true, crashes, crashes]);
        assert_eq!(done.text.contains("someone else may have changed"), crashes);
    }
}

#[test]
fn the_model_can_offer_it_and_only_an_owner_can_do_it() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    exec(&rig, "echo > made");
    turn(&rig, STRANGER, "note this", [write("list.md", "milk")]);
    assert_has(&rig.ask(STRANGER, "/undo").text, "Only an owner");
    turn(&rig, OWNER, "take that back", [Reply::call("undo", json!({}))]);
    assert_has(&rig.model.last().results[0], "Nothing is undone until the owner answers");
    assert!(rig.read("made").is_some());
    press(&rig, &rig.expect(OWNER, "Undo what I did after \"go on\""), "Undo");
    assert_eq!(rig.read("made"), None);

    assert_has(&undo(&rig).text, "/list.md");
    assert!(!rig.workspace().join("notes").exists());
}

#[test]
fn another_agents_workspace_is_undone_from_any_owners_chat_and_from_the_terminal() {
    let settings =
        format!("telegram.allow_from = [{OWNER}, {SECOND_OWNER}]\nagents.shed.bind = ['telegram:{SECOND_OWNER}']");
    let rig = Rig::new().with(&settings).started();
    exec(&rig, "echo > here");
    turn(&rig, SECOND_OWNER, "go on", [Reply::exec("echo > there")]);
    let there = rig.state_dir().join("workspace-shed/there");
    assert!(there.exists());
    restart(&rig);
    undo(&rig);
    assert!(!there.exists() && rig.read("here").is_some());

    let offer = rig.cli_with_input(&["chat"], "/undo\n").ok();
    let line = offer.lines().find_map(|line| line.strip_prefix("Undo: ")).unwrap();
    assert_has(&rig.cli_with_input(&["chat"], &format!("{line}\n")).ok(), "I have undone that.");
    assert_eq!(rig.read("here"), None);
}

#[test]
fn the_owner_hears_of_much_that_was_deleted_but_not_of_moves_or_scratch_files() {
    let rig = Rig::new().started();
    (0..300).for_each(|number| rig.write(&format!("photos/{number}.jpg"), number.to_string()));
    let scratch = ["mv photos album; mkdir build; cd build; seq 50 | xargs touch", "rm -r build"];
    turn(&rig, OWNER, "sort them", scratch.map(Reply::exec));
    assert!(rig.telegram.showing(OWNER, "deleted").is_empty());

    let before = picture(&rig);
    turn(&rig, OWNER, "go on", ["rm album/[0-5].jpg", "rm album/?.jpg", "rm -rf ./* .[a-z]*"].map(Reply::exec));
    let notices = rig.telegram.showing(OWNER, "I have deleted or emptied 10 files");
    assert_eq!(rig.telegram.showing(OWNER, "deleted").len(), 1);
    press(&rig, &press(&rig, &notices[0], "Show me"), "Undo");
    assert_eq!(picture(&rig), before);
}

#[test]
fn the_owner_hears_once_and_beforehand_of_what_is_too_large_and_no_undoing_removes_it() {
    let rig = Rig::new().started();
    rig.write("film.mp4", "");
    File::options().write(true).open(rig.workspace().join("film.mp4")).unwrap().set_len(150_000_000).unwrap();
    let command = "while [ ! -e ~/go ]; do sleep 0.05; done";
    rig.model.script([Reply::exec(command), Reply::text("waited")]);
    rig.say(OWNER, "go on");
    assert_has(&rig.expect(OWNER, "too large to keep").text, "film.mp4");
    fs::write(rig.state_dir().join("home/go"), "").unwrap();
    rig.expect(OWNER, "waited");
    restart(&rig);
    exec(&rig, "ls");
    assert_eq!(rig.telegram.showing(OWNER, "too large").len(), 1);

    exec(&rig, "mv film.mp4 moved.mp4; echo > small");
    assert_has(&undo(&rig).text, "I leave 2 files that I could keep no copy of");
    assert!(rig.workspace().join("moved.mp4").exists() && rig.read("small").is_none());
}

#[test]
fn no_link_leads_a_copy_or_an_undoing_outside_and_no_command_reaches_the_copies() {
    let rig = Rig::new().started();
    let (outside, copies) = (rig.path("outside"), rig.state_dir().join("undo"));
    fs::create_dir(&outside).unwrap();
    for name in ["private", "new"] {
        fs::write(outside.join(name), "Not the assistant's").unwrap();
    }
    let untouched = each_entry(&outside, &|_, found| (found.ctime(), found.ctime_nsec()));
    rig.write("papers/private", "mine");
    rig.write("papers/deleted", "mine");
    let out = outside.display();
    exec(
        &rig,
        &format!("rm -r papers; ln -s {out} papers; ln -s {out}/private file; mkdir .peaclaw-draft; rm SOUL.md"),
    );
    undo(&rig);
    assert!(rig.read("papers/private").unwrap() == "mine" && rig.read("SOUL.md").is_some());

    exec(&rig, "rm papers/deleted; echo changed > papers/private; echo > papers/new");
    let offer = rig.ask(OWNER, "/undo");
    fs::remove_dir_all(rig.workspace().join("papers")).unwrap();
    symlink(&outside, rig.workspace().join("papers")).unwrap();
    assert_has(&press(&rig, &offer, "Undo").text, "I have changed nothing");
    assert_eq!(each_entry(&outside, &|_, found| (found.ctime(), found.ctime_nsec())), untouched);
    let holds_it = |path: &Path, _: &_| fs::read(path).is_ok_and(|bytes| bytes == b"Not the assistant's");
    assert!(!each_entry(&copies, &holds_it).into_values().any(|holds| holds));

    exec(&rig, &format!("for try in ls 'rm -r'; do $try {} 2>&- && echo reached; done; true", copies.display()));
    assert!(!rig.model.last().results[0].contains("reached") && copies.join("head").exists());
}

#[test]
fn a_turn_that_changes_nothing_writes_nothing_for_undoing() {
    let rig = Rig::new().started();
    exec(&rig, "seq 400 | xargs touch; echo one > file");
    let stamps = || each_entry(&rig.state_dir().join("undo"), &|_, it| (it.ino(), it.ctime(), it.ctime_nsec()));
    let before = stamps();
    let failing = Reply::call("edit", json!({"path": "file", "oldText": "two", "newText": ""}));
    turn(&rig, OWNER, "look", [Reply::exec("cat file; touch 1"), failing, write("file", "one\n")]);
    restart(&rig);
    exec(&rig, "ls");
    rig.ask(OWNER, "/undo");
    assert_eq!(stamps(), before);
}

#[test]
fn a_damaged_copy_is_never_put_back_and_a_damaged_head_is_made_again() {
    let rig = Rig::new().started();
    rig.write("file", "precious");
    exec(&rig, "echo changed > file");
    let copies = rig.state_dir().join("undo");
    let is_it = each_entry(&copies, &|path, _| fs::read(path).is_ok_and(|bytes| bytes == b"precious"));
    fs::write(is_it.into_iter().find(|(_, is_it)| *is_it).unwrap().0, "pre\0ious").unwrap();
    assert_has(&undo(&rig).text, "damaged");
    assert_eq!(rig.read("file").unwrap(), "changed\n");

    fs::write(copies.join("head"), "nonsense, and more of it").unwrap();
    exec(&rig, "rm file");
    rig.expect(OWNER, "I have made it again");
    undo(&rig);
    assert_eq!(rig.read("file").unwrap(), "changed\n");
}

fn flip_a_bit(file: &Path, within: &str) {
    let mut bytes = fs::read(file).unwrap();
    let at = bytes.windows(within.len()).rposition(|part| part == within.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn no_damage_to_the_head_or_the_index_loses_a_turn() {
    let rig = Rig::new().started();
    (0..600).for_each(|number| rig.write(&format!("many/{number}"), ""));
    let (head, index) = (rig.state_dir().join("undo/head"), rig.state_dir().join("undo/index"));
    let harms: [&dyn Fn(); 4] =
        [&|| flip_a_bit(&head, "list.txt"), &|| flip_a_bit(&index, "many"), &|| fs::write(&head, "").unwrap(), &|| {
            fs::remove_file(&head).unwrap()
        }];
    rig.write("tax.txt", "precious");
    rig.write("list.txt", "one");
    let before = picture(&rig);
    for harm in harms {
        exec(&rig, "rm tax.txt; echo two > list.txt; echo > new");
        harm();
        exec(&rig, "ls");
        undo(&rig);
        assert_eq!(picture(&rig), before);
    }
    assert_eq!(rig.telegram.showing(OWNER, "I have made it again").len(), 3);
}

#[test]
fn a_damaged_step_is_told_of_and_costs_no_other_turn() {
    let rig = Rig::new().started();
    let files = ["a-file", "b-file", "c-file", "d-file", "e-file"];
    files.iter().for_each(|name| rig.write(name, name));
    for (words, command) in [("sound", "rm a-file"), ("torn", "mv b-file moved; rm c-file"), ("first", "rm d-file")] {
        turn(&rig, OWNER, words, [Reply::exec(command)]);
    }
    let harm = |within: &str| {
        let holds_it = |path: &Path, _: &_| String::from_utf8_lossy(&fs::read(path).unwrap()).contains(within);
        let mut kept = each_entry(&rig.state_dir().join("undo/kept"), &holds_it).into_iter();
        flip_a_bit(&kept.find(|(path, holds)| *holds && path.to_str().unwrap().contains("step-")).unwrap().0, within);
    };
    harm("b-file");
    harm("d-file");
    let offer = rig.ask(OWNER, "/undo");
    assert_has(&offer.text, "I cannot undo what I did after \"first\"");
    assert_has(&offer.text, "damaged");
    let list = press(&rig, &offer, "Earlier");
    assert_has(&press(&rig, &press(&rig, &list, "2"), "Undo").text, "only part of that");
    press(&rig, &press(&rig, &list, "3"), "Undo");
    assert!(["a-file", "c-file", "moved"].iter().all(|name| rig.read(name).is_some()));

    turn(&rig, OWNER, "nameless", [Reply::exec("rm e-file")]);
    harm("nameless");
    rig.say(OWNER, "/undo");
    rig.expect(OWNER, "I cannot list or undo it");
}

#[test]
fn what_was_moved_in_is_removed_only_by_a_button_of_its_own() {
    let rig = Rig::new();
    let granted = rig.path("granted");
    fs::create_dir(&granted).unwrap();
    let rig = rig.with("[exec]\nwritable = 'granted'").started();
    let owner = fs::metadata(rig.workspace()).unwrap();
    std::os::unix::fs::chown(&granted, Some(owner.uid()), Some(owner.gid())).unwrap();
    let granted = granted.display();
    exec(
        &rig,
        &format!("echo old | tee cover.jpg own; cd {granted}; echo only | tee wedding.jpg cover.jpg; sleep 0.1"),
    );
    exec(&rig, &format!("mv {granted}/* .; mv own renamed; echo > made"));
    let done = undo(&rig);
    let files = ["wedding.jpg", "cover.jpg", "own", "renamed", "made"].map(|name| rig.read(name).unwrap_or_default());
    assert_eq!(files, ["only\n", "only\n", "old\n", "", ""]);
    press(&rig, &done, "Undo, with the last 2 files");
    assert_eq!(rig.read("wedding.jpg"), None);
}

#[test]
fn a_folder_that_the_owner_moves_in_during_a_command_stays_and_what_it_unpacks_goes() {
    let rig = Rig::new().started();
    rig.write("holiday/1.jpg", "mine");
    fs::rename(rig.workspace().join("holiday"), rig.path("holiday")).unwrap();
    exec(&rig, "sleep 0.1");
    let command = "touch -d 2001-02-03 unpacked; while [ ! -e holiday ]; do :; done";
    rig.model.script([Reply::exec(command), Reply::text("it is there")]);
    rig.say(OWNER, "go on");
    wait_until(|| rig.read("unpacked").is_some());
    fs::rename(rig.path("holiday"), rig.workspace().join("holiday")).unwrap();
    rig.expect(OWNER, "it is there");
    assert_has(&undo(&rig).text, "I leave 1 file that someone else");
    assert_eq!(["holiday/1.jpg", "unpacked"].map(|name| rig.read(name).is_some()), [true, false]);
}

#[test]
fn a_logger_in_the_background_takes_over_neither_undo_nor_the_owners_new_files() {
    let rig = Rig::new().started();
    rig.write("list.txt", "good");
    let logger = json!({"command": "while :; do echo >> log; sleep 0.005; done", "background": true});
    turn(&rig, OWNER, "keep a log", [Reply::call("exec", logger)]);
    turn(&rig, OWNER, "spoil it", [write("list.txt", "bad")]);
    rig.write("thesis.txt", "mine");
    assert_has(&rig.ask(OWNER, "/undo").text, "after \"spoil it\"");
    let offer = press(&rig, &rig.ask(OWNER, "/undo list"), "2");
    assert_has(offer.text.split_once("someone else may have changed").unwrap().1, "thesis.txt");
}

#[test]
fn nothing_is_promised_of_a_deleted_file_that_had_no_copy() {
    let rig = Rig::new().started();
    exec(&rig, "mkdir v w; truncate -s 101000000 v/film w/film; cd w; seq 10 | xargs touch");
    exec(&rig, "rm -r v");
    assert_has(&rig.expect(OWNER, "I have deleted or emptied 1 file").text, "I cannot bring that back");
    assert_has(&undo(&rig).text, "only part of that");
    turn(&rig, OWNER, "go on", ["rm w/[0-9]*", "rm w/film"].map(Reply::exec));
    assert_has(&rig.expect(OWNER, "I have deleted or emptied 11 files").text, "no copy of 1 of them");
}

#[test]
fn the_copies_of_earlier_versions_are_taken_over_and_left_for_a_rollback() {
    let rig = Rig::new();
    let old = rig.state_dir().join("memory-edits");
    let backup = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/memory-edits.tgz");
    rig.cli(&["backup", "restore", backup.to_str().unwrap()]).ok();
    let stored = each_entry(&old, &|path, _| fs::read(path).unwrap());
    rig.start();
    let list = rig.ask(OWNER, "/memory").text;
    assert!(
        list.starts_with("Edit 4") && list.contains("undoing edit 3") && list.contains("(write), undone"),
        "{list}"
    );
    assert_eq!(rig.ask(OWNER, "/memory undo 1").text, "Undid edit 1 in MEMORY.md.");
    assert_eq!(rig.read("MEMORY.md").unwrap(), "Likes tea.\n");
    undo(&rig);
    assert_eq!(rig.read("memory/day.md").unwrap(), "Went out.\n");
    assert_eq!(each_entry(&old, &|path, _| fs::read(path).unwrap()), stored);
}

#[test]
fn a_deleted_job_comes_back_by_its_button_or_with_its_turns_files() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    let jobs = || serde_json::from_str::<Vec<Value>>(&rig.cli(&["cron", "list", "--json"]).ok()).unwrap();
    for reminder in ["every day 8:00 pills", "3000d ferns"] {
        rig.ask(OWNER, &format!("/remind {reminder}"));
    }
    let before = jobs();
    let id = before[0]["id"].as_str().unwrap();
    let deleted = rig.ask(OWNER, &format!("/jobs delete {id}"));
    assert_has(&rig.ask(STRANGER, &format!("/jobs restore {id}")).text, "There is no job");
    assert_eq!(jobs().len(), 1);
    assert_has(&press(&rig, &deleted, "Undo").text, "Brought back: \"pills\"");
    assert_has(&press(&rig, &deleted, "Undo").text, "back already");
    assert_eq!(jobs(), before);

    rig.cli(&["cron", "rm", id]).ok();
    assert_has(&undo(&rig).text, "I brought back 1 deleted job");
    let remove = before.iter().map(|job| Reply::call("cron", json!({"action": "remove", "jobId": job["id"]})));
    turn(&rig, OWNER, "start afresh", remove.chain([Reply::exec("echo > made")]));
    assert!(jobs().is_empty());
    restart(&rig);
    let offer = rig.ask(OWNER, "/undo");
    assert_has(&offer.text, "I will bring back 2 deleted jobs");
    press(&rig, &offer, "Undo");
    assert_eq!((jobs(), rig.read("made")), (before, None));
}
