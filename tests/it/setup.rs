//! `peaclaw setup`, from flags and at a terminal.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{BOT_NAME, Fault, MODEL_KEY, OWNER, Output, Pty, Reply, Rig, STRANGER, TOKEN};

/// No settings, and no local server: the places that setup looks at answer 404.
fn fresh() -> Rig {
    let rig = Rig::new();
    let (elsewhere, state) = (format!("{}/absent", rig.model.server.url), rig.state_dir());
    let rig = rig
        .with_env("OLLAMA_HOST", &elsewhere)
        .with_env("LLAMACPP_HOST", &elsewhere)
        .with_env("LMSTUDIO_HOST", &elsewhere);
    fs::remove_file(rig.settings_path()).unwrap();
    rig.with_env("STATE_DIRECTORY", state.to_str().unwrap())
}

fn with_local(variable: &str) -> Rig {
    let rig = fresh();
    let url = rig.model.server.url.clone();
    rig.with_env(variable, &url)
}

fn setup_all(rig: &Rig, more: &[&str]) -> Output {
    let url = format!("{}/v1", rig.model.server.url);
    let model = ["setup", "--base-url", &url, "--api-key", MODEL_KEY];
    let bot = ["--telegram-token", TOKEN, "--telegram-api-root", &rig.telegram.server.url];
    rig.cli(&[&model, &bot[..], more].concat())
}

fn written(rig: &Rig) -> String {
    fs::read_to_string(rig.settings_path()).unwrap()
}

#[test]
fn flags_alone_give_private_settings_that_work() {
    let rig = fresh();
    let shown = setup_all(&rig, &["--owner", "tg:1001", "--timezone", "Europe/Berlin"]).ok();
    assert!(shown.contains("lan/sim") && !shown.contains(MODEL_KEY) && !shown.contains(TOKEN), "{shown}");
    assert_eq!((rig.model.last().key.as_str(), rig.telegram.calls("getMe").len()), (MODEL_KEY, 1));
    assert_eq!(rig.settings_path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(rig.cli(&["config", "check"]).ok().contains("Europe/Berlin"));
    rig.model.script([Reply::text("set up")]);
    rig.start();
    assert_eq!(rig.ask(OWNER, "hello").text, "set up");
}

#[test]
fn without_an_id_the_printed_link_makes_an_owner() {
    let rig = fresh();
    let shown = setup_all(&rig, &[]).ok();
    let (_, phrase) = shown.split_once(&format!("https://t.me/{BOT_NAME}?start=")).unwrap();
    rig.start();
    rig.ask(STRANGER, &format!("/start {}", phrase.trim()));
    rig.say(STRANGER, "hello");
    assert!(rig.model.request(1).tools.contains(&"exec".to_owned()));
}

#[test]
fn whoever_skips_telegram_is_offered_whatsapp() {
    let rig = Rig::new();
    let mut terminal =
        Pty::spawn(rig.command(&["setup", "--force", "--no-check", "--model", "anthropic", "--api-key", "sk-ant-1"]));
    terminal.answer("Enter to skip (not shown): ", "");
    terminal.answer("One of those [skip]: ", "WhatsApp");
    terminal.expect("Settings > Agents");
    terminal.answer("API key (not shown): ", "the-agents-key");
    terminal.expect("write to me in that app");
    assert!(rig.cli(&["config", "check"]).ok().contains("whatsapp: on, owned by creator"));
}

#[test]
fn a_refused_key_or_token_or_a_wrong_flag_writes_nothing() {
    let rig = fresh();
    let fails_with = |more: &[&str], cause: &str| {
        let output = setup_all(&rig, more);
        assert!(output.code == Some(1) && output.stderr.contains(cause), "{output:?}");
        assert!(!rig.settings_path().exists());
    };
    rig.model.script([Reply::error(401, "Incorrect API key provided")]);
    fails_with(&[], "key");
    rig.telegram.fail("getMe", Fault::api(401, "Unauthorized"));
    fails_with(&[], "token");
    fails_with(&["--owner", "@me"], "numeric id");
    fails_with(&["--timezone", "Mars/Olympus"], "unknown time zone");
}

#[test]
fn existing_settings_are_replaced_only_on_request_and_kept() {
    let rig = Rig::new();
    let before = written(&rig);
    let output = setup_all(&rig, &[]);
    assert!(output.code == Some(1) && output.stderr.contains("--force"), "{output:?}");
    assert_eq!(written(&rig), before);
    setup_all(&rig, &["--force"]).ok();
    assert_eq!(fs::read_to_string(rig.path("peaclaw.toml.old")).unwrap(), before);
    assert!(written(&rig).contains("lan/sim") && written(&rig).contains(rig.state_dir().to_str().unwrap()));
}

#[test]
fn a_local_server_or_a_key_in_the_environment_is_found() {
    for (variable, model) in
        [("OLLAMA_HOST", "ollama/sim"), ("LLAMACPP_HOST", "llamacpp/sim"), ("LMSTUDIO_HOST", "lmstudio/sim")]
    {
        let rig = with_local(variable);
        rig.cli(&["setup"]).ok();
        assert!(written(&rig).contains(model) && written(&rig).contains(&rig.model.server.url), "{}", written(&rig));
        assert_eq!(rig.model.requests().len(), 1);
    }
    let rig = fresh();
    let output = rig.cli(&["setup"]);
    assert!(output.code == Some(1) && output.stderr.contains("no model was found"), "{output:?}");
    let rig = rig.with_env("MISTRAL_API_KEY", "a\"key\\");
    rig.cli(&["setup", "--no-check"]).ok();
    assert!(written(&rig).contains("mistral/") && written(&rig).contains(r#"api_key = "a\"key\\""#));
}

#[test]
fn a_person_is_asked_again_after_a_mistake_and_secrets_are_not_shown() {
    let rig = fresh();
    let mut terminal = Pty::spawn(rig.command(&["setup", "--telegram-api-root", &rig.telegram.server.url]));
    terminal.answer("Model [skip]: ", "nonsense");
    terminal.expect("not built in");
    terminal.answer("Model [skip]: ", &format!("{}/v1/", rig.model.server.url));
    terminal.answer("(not shown): ", MODEL_KEY);
    terminal.answer("Enter to skip (not shown): ", "not a token");
    terminal.answer("Enter to skip (not shown): ", &format!(" {TOKEN} "));
    terminal.answer("a link instead: ", "@me");
    terminal.expect("expected a numeric id");
    terminal.answer("a link instead: ", "1001");
    terminal.expect("Wrote ");
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(!terminal.output().contains(MODEL_KEY) && !terminal.output().contains(TOKEN));
    assert!(rig.cli(&["config", "check"]).ok().contains("Model: lan/sim\nTelegram: on, owned by 1001"));
}

#[test]
fn no_command_is_setup_and_then_chat() {
    let rig = with_local("OLLAMA_HOST");
    let mut terminal = Pty::spawn(rig.command(&["--profile", "first"]));
    terminal.answer("Model [ollama]: ", "");
    terminal.answer("Enter to skip (not shown): ", "");
    terminal.answer("One of those [skip]: ", "");
    terminal.expect("with ollama/sim");
    rig.model.script([Reply::text("first answer")]);
    terminal.answer("> ", "hello");
    terminal.expect("first answer");
}

#[test]
fn the_chat_opens_when_setup_is_skipped_or_cannot_ask() {
    let rig = fresh();
    assert!(rig.cli(&["--profile", "first"]).ok().contains("No model is set up yet"));
    let mut terminal = Pty::spawn(rig.command(&["--profile", "first"]));
    terminal.answer("Model [skip]: ", "");
    terminal.answer("Enter to skip (not shown): ", "");
    terminal.answer("One of those [skip]: ", "");
    terminal.expect("No model is set up yet");
    terminal.answer("> ", "!echo $((6 * 7))");
    terminal.expect("42");
    terminal.answer("> ", "/quit");
    assert_eq!(terminal.exit_code(), Some(0));
    assert!(!rig.path("home/.peaclaw-first/peaclaw.toml").exists());
}

#[test]
fn ctrl_c_at_a_hidden_question_cancels_and_no_secret_is_kept_in_the_chats_history() {
    let rig = fresh();
    let mut terminal = Pty::spawn(rig.command(&["--profile", "first", "setup"]));
    terminal.answer("Model [skip]: ", "");
    terminal.answer("Enter to skip (not shown): ", "half\u{3}");
    terminal.expect("setup was cancelled");

    let rig = Rig::new();
    let mut terminal = Pty::spawn(rig.command(&["chat"]));
    terminal.answer("> ", "/secret SOME_KEY plain words");
    terminal.answer("> ", "/whoami");
    terminal.expect("an owner");

    let history = std::fs::read_to_string(rig.path("state/chat-history")).unwrap();
    assert!(history.contains("/whoami") && !history.contains("plain words"), "{history}");
}
