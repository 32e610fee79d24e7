//! `peaclaw chat` and `peaclaw ask`.

use std::fs;

use crate::support::{Gate, MODEL_KEY, Pty, Reply, Rig, wait_until};

const UP: &str = "\x1b[A";
const LEFT: &str = "\x1b[D";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

fn chat(rig: &Rig) -> Pty {
    Pty::spawn(rig.command(&["chat"]))
}

#[test]
fn ask_prints_only_the_answer_with_or_without_a_gateway() {
    for rig in [Rig::new(), Rig::new().started()] {
        rig.model.script([Reply::exec("echo hi"), Reply::text("the answer")]);
        let output = rig.cli(&["ask", "two", "words"]);
        assert!(output.stderr.contains("[exec") && rig.model.last().said.contains("two words"), "{output:?}");
        assert_eq!(output.ok(), "the answer\n");
    }
}

#[test]
fn ask_reads_standard_input_within_a_bound() {
    let rig = Rig::new();
    for (args, said) in [(&["ask"][..], "one\ntwo"), (&["ask", "Sum up:", "-"], "Sum up: one\ntwo")] {
        rig.cli_with_input(args, "one\r\ntwo\r\n").ok();
        assert!(rig.model.last().said.contains(said), "{}", rig.model.last().said);
    }
    assert_eq!(rig.cli(&["ask", " "]).code, Some(2));
    assert!(rig.cli_with_input(&["ask"], &"x".repeat(300_000)).stderr.contains("256 KB at most"));
}

#[test]
fn ask_fails_with_the_cause() {
    let rig = Rig::new();
    rig.model.script([Reply::error(401, &format!("Incorrect API key {MODEL_KEY}"))]);
    let output = rig.cli(&["ask", "hello"]);
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), ""));
    assert!(output.stderr.contains("key") && !output.stderr.contains(MODEL_KEY), "{output:?}");
}

#[test]
fn a_model_cannot_drive_the_terminal() {
    let rig = Rig::new().with_brain(|_| Reply::text("a\x1b]52;c;eA==\x07b\u{9b}2Jc\rd\x08e\u{202e}f"));
    for shown in [rig.cli(&["ask", "hello"]).ok(), rig.cli_with_input(&["chat"], "hello\n").ok()] {
        assert_eq!(shown, "a�]52;c;eA==�b�2Jcd�e�f\n");
    }
}

#[test]
fn lines_can_be_edited_and_recalled_in_a_later_chat() {
    let rig = Rig::new().with_brain(|_| Reply::text("noted"));
    let mut terminal = chat(&rig);
    terminal.answer("> ", &format!("my key is {MODEL_KEY}"));
    terminal.expect("noted");
    terminal.expect("> ");
    terminal.press(&format!("never mind{CTRL_C}"));
    terminal.expect("\n");
    terminal.answer("> ", &format!("helo{LEFT}l"));
    terminal.expect("noted");
    terminal.expect("> ");
    terminal.press(CTRL_D);
    assert_eq!(terminal.exit_code(), Some(0));
    assert_eq!(rig.model.requests().len(), 2);
    assert!(!fs::read_to_string(rig.state_dir().join("chat-history")).unwrap().contains(MODEL_KEY));

    let mut terminal = chat(&rig);
    terminal.answer("> ", &format!("{UP} again"));
    terminal.expect("noted");
    assert!(rig.model.last().said.contains("hello again"));
}

#[test]
fn text_shows_as_it_comes_and_ctrl_c_stops_only_the_turn() {
    let (rig, gate) = (Rig::new(), Gate::new());
    rig.model
        .script([Reply::text(format!("Early {}", "words ".repeat(60))).held_midway(&gate), Reply::text("still here")]);
    let mut terminal = chat(&rig);
    terminal.answer("> ", "tell a story");
    terminal.expect("Early");
    terminal.interrupt();
    wait_until(|| rig.model.request(0).abandoned());
    terminal.answer("> ", "hello?");
    terminal.expect("still here");
}

#[test]
fn an_approval_is_answered_at_a_prompt_and_never_by_a_pipe() {
    let rig = Rig::new().with("[exec]\nask = 'always'");
    let attempt = |name: &str| rig.model.script([Reply::exec(&format!("touch {name}")), Reply::text("turn over")]);
    let mut terminal = chat(&rig);
    for (name, answer) in [("denied", "n"), ("allowed", "y")] {
        attempt(name);
        terminal.answer("> ", "go");
        terminal.expect(&format!("touch {name}"));
        terminal.answer("n = deny) ", answer);
        terminal.expect("turn over");
    }
    terminal.answer("> ", "/quit");
    assert_eq!(terminal.exit_code(), Some(0));
    attempt("piped");
    assert!(rig.cli_with_input(&["ask", "go"], "y\n").stderr.contains("no terminal to ask at"));
    assert_eq!(["denied", "allowed", "piped"].map(|name| rig.read(name).is_some()), [false, true, false]);
}

#[test]
fn markdown_is_painted_and_progress_shown_but_not_without_colour_or_in_a_pipe() {
    const ANSWER: &str = "- **Bold** and [a link](https://example.org/a)";
    let (rig, gate) = (Rig::new().with_brain(|_| Reply::text(ANSWER)), Gate::new());
    rig.model.script([Reply::exec("true"), Reply::text(ANSWER).held(&gate)]);
    let mut terminal = chat(&rig);
    terminal.answer("> ", "go");
    terminal.expect("[exec");
    terminal.expect("working, ");
    gate.open();
    terminal.expect("• \x1b[1mBold\x1b[0m and \x1b]8;;https://example.org/a\x1b\\a ");
    terminal.expect(" (https://example.org/a)");
    terminal.expect("> ");

    assert_eq!(rig.cli_with_input(&["chat"], "go\n").ok(), format!("{ANSWER}\n"));
    let rig = rig.with_env("NO_COLOR", "1");
    let mut terminal = chat(&rig);
    terminal.answer("> ", "go");
    terminal.expect(ANSWER);
}

#[test]
fn commands_are_completed_and_models_and_sessions_picked() {
    use crate::support::{GROUP, OWNER};
    let rig = Rig::new().with("agent.fallbacks = ['sim/large-one', 'sim/little-one']").started();
    rig.ask(OWNER, "ping-phone");
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-group");
    rig.expect(GROUP, "pong-group");
    let mut terminal = chat(&rig);
    terminal.answer("> ", "/whoa\t");
    terminal.expect("Session: agent:main:main");
    terminal.answer("> ", "/session agent:main:telegram:group:-4001");
    terminal.expect("not an owner's private conversation");
    terminal.answer("> ", "/session");
    terminal.answer("Which conversation? ", "tg1001");
    terminal.expect("You are in agent:main:telegram:direct:1001");
    terminal.answer("> ", "/model");
    terminal.answer("Which model? ", "ltl");
    terminal.expect("now uses little-one (sim)");
    terminal.answer("> ", "ping-desk");
    terminal.expect("pong-desk");
    assert!(rig.model.last().raw.contains("pong-phone") && rig.model.last().model == "little-one");
    terminal.answer("> ", "/session notes");
    terminal.answer("> ", "ping-fresh");
    terminal.expect("pong-fresh");
    assert!(!rig.model.last().raw.contains("pong-phone"));
}
