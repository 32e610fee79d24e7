//! From nothing but a key to an answer, on each built-in provider, and on as their models are retired.

mod hosted;

use std::fs;

use hosted::{Hosted, SERVICES, Service, WORKSPACE};

use crate::support::{OWNER, Pty, Reply, Rig, json, status};

const AZURE: &str = "https://home.openai.azure.com/";

fn with_key(provider: &str) -> (Hosted, Rig) {
    let ((hosted, rig), service) = (Hosted::with_rig(), Service::named(provider));
    (hosted, rig.with_env(service.variable, service.key).with_env("AZURE_OPENAI_ENDPOINT", AZURE))
}

/// A tool call and a second message.
#[track_caller]
fn converse(rig: &Rig) {
    rig.say(OWNER, "run-one");
    assert_eq!(rig.expect(OWNER, "-one.").text, "pong-one.");
    rig.say(OWNER, "ping-two");
    assert_eq!(rig.expect(OWNER, "-two.").text, "pong-two.");
}

fn lists(hosted: &Hosted) -> usize {
    hosted.seen().iter().filter(|(_, path)| path.contains("/models")).count()
}

#[test]
fn a_key_alone_gets_through_a_tool_call_and_a_second_message_on_every_hosted_provider() {
    for Service { name, .. } in &SERVICES {
        let (hosted, rig) = with_key(name);
        rig.start();
        converse(&rig);
        assert!(hosted.seen().iter().all(|(provider, _)| provider == name), "{name}");
        assert_eq!((lists(&hosted), rig.telegram.sent().len()), (0, 2), "{name} has a living default");
    }
}

#[test]
fn every_built_in_provider_is_among_those_tested() {
    let refusal = Rig::new().cli(&["setup", "--force", "--model", "nobody"]).stderr;
    let built_in = refusal.split(['(', ')']).nth(1).unwrap();
    // The local ones are in `setup`, and a plan is in the tests of signing in.
    let elsewhere = ["ollama", "llamacpp", "lmstudio", "chatgpt"];
    let hosted: Vec<_> = built_in.split(", ").filter(|name| !elsewhere.contains(name)).collect();
    assert_eq!(hosted, SERVICES.map(|service| service.name));
}

#[test]
fn lm_studio_needs_only_to_be_running() {
    let rig = Rig::new().without("providers").with("agent.model = 'lmstudio/sim'");
    let url = rig.model.server.url.clone();
    converse(&rig.with_env("LMSTUDIO_HOST", &url).started());
}

#[test]
fn the_defaults_that_an_earlier_setup_wrote_still_answer() {
    for (written, now) in [
        ("anthropic/claude-sonnet-4-6", "claude-sonnet-4-6"),
        ("openai/gpt-5-mini", "gpt-6-luna"),
        ("openrouter/openrouter/auto", "openrouter/auto"),
        ("deepseek/deepseek-chat", "deepseek-flash"),
        ("xai/grok-4", "grok-4.7"),
        ("moonshot/kimi-k2.5", "kimi-k2.6"),
    ] {
        let (_hosted, rig) = with_key(written.split('/').next().unwrap());
        let rig = rig.with(&format!("agent.model = '{written}'")).started();
        converse(&rig);
        assert_eq!(rig.model.last().model, now);
    }
}

#[test]
fn a_successor_with_an_unseen_name_takes_over_and_is_kept_and_can_itself_be_succeeded() {
    let (hosted, rig) = with_key("openai");
    hosted.offer("openai", "gpt-9-nova gpt-9-pro gpt-9-luna-realtime gpt-9-luna whisper-9");
    rig.start();
    converse(&rig);
    assert_eq!(rig.model.last().model, "gpt-9-luna");

    let requests = hosted.seen().len();
    rig.restart();
    rig.say(OWNER, "ping-three");
    rig.expect(OWNER, "pong-three.");
    assert_eq!((hosted.seen().len(), &status(&rig)["model"]), (requests + 1, &json!("openai/gpt-9-luna")));

    hosted.offer("openai", "gpt-12-nova gpt-12-mini");
    rig.say(OWNER, "run-four");
    assert_eq!(rig.expect(OWNER, "pong-four.").text, "pong-four.");
    assert_eq!(rig.model.last().model, "gpt-12-mini");
}

#[test]
fn each_providers_way_of_saying_that_a_model_is_gone_is_understood() {
    for (provider, names) in [
        ("anthropic", "claude-opus-9 claude-sonnet-9"),
        ("openrouter", "anthropic/claude-opus-9 anthropic/claude-sonnet-9:batch anthropic/claude-sonnet-9"),
        ("gemini", "gemini-9-pro gemini-9-flash"),
        ("groq", "whisper-large-v9 openai/gpt-oss-9-120b"),
        ("mistral", "mistral-embed mistral-large-9"),
        ("together", "zai-org/GLM-9 zai-org/GLM-9-Flash"),
        ("zai", "glm-9 glm-9-flash"),
        ("minimax", "MiniMax-M9-Highspeed MiniMax-M9"),
        ("azure", "gpt-6-astra gpt-5.6-luna"),
    ] {
        let (hosted, rig) = with_key(provider);
        hosted.offer(provider, names);
        rig.start();
        rig.say(OWNER, "ping-a");
        rig.expect(OWNER, "pong-a.");
        assert_eq!(rig.model.last().model, names.rsplit(' ').next().unwrap());
    }
}

#[test]
fn a_key_that_may_not_list_models_still_gets_this_builds_default() {
    let (hosted, rig) = with_key("openai");
    hosted.hide_lists();
    converse(&rig.with("agent.model = 'openai/gpt-5-mini'").started());
}

#[test]
fn a_refusal_that_is_not_about_the_models_existence_changes_no_model() {
    let (_hosted, rig) = with_key("openai");
    rig.start();
    rig.model.script([Reply::error(400, "This model will not discuss that.")]);
    assert!(rig.ask(OWNER, "hello").text.contains("will not discuss"));
    assert_eq!((rig.ask(OWNER, "ping-a").text.as_str(), rig.model.requests().len()), ("pong-a.", 2));
    assert_eq!(rig.model.last().model, "gpt-6-luna");
}

#[test]
fn the_window_in_a_providers_list_wins_over_the_table_after_a_restart_too() {
    let (hosted, rig) = with_key("anthropic");
    hosted.offer_entries("anthropic", vec![json!({"id": "claude-sonnet-4-6", "max_input_tokens": 64_000})]);
    rig.start();
    assert!(rig.ask(OWNER, "/context").text.contains("of 1000000 tokens"));
    converse(&rig);
    rig.restart();
    rig.say(OWNER, "/context");
    rig.expect(OWNER, "of 64000 tokens of anthropic/claude-sonnet-4-6");
}

#[test]
fn a_default_for_voice_notes_is_succeeded_too() {
    for written in ["openai/default", "openai/whisper-1"] {
        let (hosted, rig) = with_key("openai");
        hosted.offer("openai", "gpt-6-luna gpt-live-transcribe-9 gpt-transcribe-9");
        let rig = rig.with(&format!("media.transcription_model = '{written}'")).started();
        rig.telegram.post(OWNER, OWNER, json!({"voice": rig.telegram.file(b"OggS")}));
        rig.expect(OWNER, "pong-heard.");
    }
}

#[test]
fn setup_knows_a_key_by_its_form_and_writes_no_models_name() {
    let (hosted, rig) = Hosted::with_rig();
    let unknown = rig.cli(&["setup", "--force", "--api-key", Service::named("deepseek").key]);
    assert!(unknown.code == Some(2) && unknown.stderr.contains("whose key") && hosted.seen().is_empty(), "{unknown:?}");
    for name in ["anthropic", "openai", "openrouter", "gemini", "groq", "xai", "cerebras", "together", "bedrock"] {
        rig.cli(&["setup", "--force", "--api-key", Service::named(name).key]).ok();
        assert!(fs::read_to_string(rig.settings_path()).unwrap().contains(&format!("model = \"{name}/default\"")));
    }
    rig.cli(&["setup", "--force", "--base-url", AZURE, "--api-key", Service::named("azure").key]).ok();
    assert!(rig.cli(&["config", "check"]).ok().contains("Model: azure/gpt-6-luna"));
}

#[test]
fn setup_asks_whose_a_key_is_and_which_model_and_which_workspace() {
    let (hosted, rig) = Hosted::with_rig();
    let finish = |mut terminal: Pty| {
        terminal.answer("Enter to skip (not shown): ", "");
        terminal.expect("Wrote ");
        fs::read_to_string(rig.settings_path()).unwrap()
    };
    let mut terminal = Pty::spawn(rig.command(&["setup", "--force", "--api-key", Service::named("deepseek").key]));
    terminal.expect("5. DeepSeek");
    terminal.answer("Whose is it? ", "nobody");
    assert_eq!(hosted.seen(), []);
    terminal.answer("Whose is it? ", "5");
    assert!(finish(terminal).contains("deepseek/default"));
    assert!(hosted.seen().iter().all(|(provider, _)| *provider == "deepseek"));

    hosted.want_workspace();
    let anthropic = ["setup", "--force", "--model", "anthropic/claude-haiku-1", "--api-key", SERVICES[0].key];
    assert!(rig.cli(&anthropic).stderr.contains("--workspace-id"));
    let mut terminal = Pty::spawn(rig.command(&anthropic));
    terminal.answer("Workspace ID: ", WORKSPACE);
    terminal.answer("Which one [claude-haiku-5-5]: ", "");
    let written = finish(terminal);
    assert!(written.contains(WORKSPACE) && written.contains("anthropic/claude-haiku-5-5"), "{written}");
}

/// Starts the gateway on the settings that a card with these lines gives.
fn boot(rig: Rig, lines: &str) -> Rig {
    let (device, settings) = (rig.path("device"), rig.path("device/etc/peaclaw/peaclaw.toml"));
    let rig = rig.with_env("PEACLAW_DEVICE_ROOT", device.to_str().unwrap());
    fs::create_dir_all(device.join("boot")).unwrap();
    fs::write(device.join("boot/peaclaw.txt"), lines).unwrap();
    rig.cli(&["appliance", "provision"]).ok();
    rig.with(&fs::read_to_string(settings).unwrap()).started()
}

#[test]
fn the_boot_file_takes_a_workspace_and_an_azure_address() {
    let (hosted, rig) = Hosted::with_rig();
    hosted.want_workspace();
    converse(&boot(rig, &format!("model_key = {}\nAnthropic workspace ID: {WORKSPACE}\n", SERVICES[0].key)));

    let (_hosted, rig) = Hosted::with_rig();
    converse(&boot(rig, &format!("model_key = {}\nmodel_url = {AZURE}\n", Service::named("azure").key)));
}
