//! From nothing but a key to an answer, on each built-in provider, and on as their models are retired.

mod from_the_chat;
mod hosted;

use std::fs;

use hosted::{Hosted, SERVICES, Service, WORKSPACE};

use crate::support::{OWNER, Pty, Reply, Rig, STRANGER, Sent, details, json, make_guest, status, wait_until};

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
    rig.terminate();
    rig.start();
    rig.say(OWNER, "ping-three");
    rig.expect(OWNER, "pong-three.");
    assert_eq!((hosted.seen().len(), &status(&rig)["model"]), (requests + 1, &json!("openai/gpt-9-luna")));

    hosted.offer("openai", "gpt-12-nova gpt-12-mini");
    rig.say(OWNER, "run-four");
    assert_eq!(rig.expect(OWNER, "pong-four.").text, "pong-four.");
    assert_eq!(rig.model.last().model, "gpt-12-mini");
    rig.expect(OWNER, "no longer offers gpt-9-luna, so I now use gpt-12-mini");
    assert_eq!(rig.telegram.showing(OWNER, "OpenAI no longer offers gpt-6-luna, so I now use gpt-9-luna").len(), 1);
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
    assert!(details(&rig, &rig.ask(OWNER, "hello")).contains("will not discuss"));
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
        terminal.answer("One of those [skip]: ", "");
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

fn labels(message: &Sent) -> Vec<&str> {
    message.buttons.iter().map(|(label, _)| label.as_str()).collect()
}

#[test]
fn a_guests_message_brings_a_successor_and_only_the_owner_hears_of_it() {
    let (_hosted, rig) = with_key("deepseek");
    let rig = rig.with("agent.model = 'deepseek/deepseek-chat'").started();
    make_guest(&rig, STRANGER);
    assert_eq!(rig.ask(STRANGER, "ping-a").text, "pong-a.");
    rig.expect(OWNER, "so I now use deepseek-flash");
    assert!(rig.telegram.showing(STRANGER, "deepseek").is_empty());
}

#[test]
fn a_chosen_model_that_is_gone_brings_buttons_and_every_message_is_answered_after_the_press() {
    // It is this build's default, but here somebody wrote its name.
    let (hosted, rig) = with_key("openai");
    hosted.offer("openai", "gpt-6-astra gpt-9-luna whisper-9");
    let rig = rig.with("agent.model = 'openai/gpt-6-luna'").started();
    make_guest(&rig, STRANGER);
    let question = rig.ask(OWNER, "run-a");
    assert_eq!(labels(&question)[..2], ["GPT 9 Luna", "GPT 6 Astra (costs more)"], "{}", question.text);
    assert!(rig.ask(STRANGER, "ping-b").text.contains("I have asked my owner"));
    assert!(rig.model.requests().is_empty());

    rig.restart();
    rig.telegram.press(&question, "GPT 9 Luna", OWNER);
    rig.expect(OWNER, "pong-a.");
    rig.expect(STRANGER, "pong-b.");
    assert!(rig.model.requests().iter().all(|request| request.model == "gpt-9-luna"));
    rig.telegram.press(&question, "GPT 6 Astra (costs more)", OWNER);
    rig.expect(OWNER, "has been answered");
    rig.restart();
    assert_eq!(status(&rig)["model"], "openai/gpt-9-luna");
}

#[test]
fn a_default_with_only_dearer_successors_is_left_to_the_owner() {
    let (hosted, rig) = with_key("anthropic");
    hosted.offer("anthropic", "claude-opus-9");
    rig.start();
    assert!(rig.cli(&["ask", "ping-t"]).stderr.contains("/model anthropic/claude-opus-9"));
    let question = rig.ask(OWNER, "ping-a");
    assert!(rig.model.requests().is_empty());
    rig.telegram.press(&question, "Claude Opus 9 (costs more)", OWNER);
    rig.expect(OWNER, "pong-a.");
}

#[test]
fn the_model_command_offers_the_same_buttons_and_a_choice_for_one_chat_stays_there() {
    let (hosted, rig) = with_key("openai");
    let rig = rig.with_env("GROQ_API_KEY", Service::named("groq").key).started();
    let list = rig.ask(OWNER, "/model");
    assert!(labels(&list).contains(&"GPT OSS 120b (Groq)") && !list.buttons.iter().any(|it| it.1.contains("embed")));
    rig.telegram.press(&list, "GPT 6.2 Sol (costs more)", OWNER);
    rig.expect(OWNER, "now uses GPT 6.2 Sol (OpenAI)");

    hosted.offer("openai", "gpt-6-luna gpt-9-sol");
    let question = rig.ask(OWNER, "ping-a");
    rig.telegram.press(&question, "GPT 9 Sol", OWNER);
    rig.expect(OWNER, "pong-a.");
    assert_eq!((rig.model.last().model.as_str(), &status(&rig)["model"]), ("gpt-9-sol", &json!("openai/gpt-6-luna")));

    hosted.offer("openai", "gpt-6-luna");
    assert!(rig.ask(OWNER, "ping-b").text.contains("cannot find the model"));
    rig.say(OWNER, "/model default");
    rig.expect(OWNER, "pong-b.");
}

#[test]
fn a_key_in_the_chat_goes_to_the_provider_that_its_form_or_the_owner_names() {
    let (hosted, rig) = Hosted::with_rig();
    let key = Service::named("qwen").key;
    rig.start();
    let stale = rig.ask(OWNER, "/secret 0123456789abcdefSomeOtherKey");
    let question = rig.ask(OWNER, key);
    assert!(question.text.contains("Whose key") && hosted.seen().is_empty(), "{}", question.text);
    wait_until(|| rig.telegram.calls("deleteMessage").len() == 2);
    rig.telegram.press(&stale, "DeepSeek", OWNER);
    rig.expect(OWNER, "no longer waits");
    rig.restart();
    rig.telegram.press(&question, "Alibaba Qwen", OWNER);
    rig.expect(OWNER, "kept your Alibaba Qwen key");
    converse(&rig);
    assert!(hosted.seen().iter().all(|(provider, _)| *provider == "qwen"));
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains(key)) && !rig.log().contains(key));

    rig.say(OWNER, "/secret AQ.simulated");
    let kept = rig.expect(OWNER, "kept your Google Gemini key, and it works");
    assert!(kept.text.contains("I still think with Qwen"), "{}", kept.text);
    rig.telegram.press(&kept, "Use Google Gemini", OWNER);
    rig.expect(OWNER, "Changed.");
    rig.say(OWNER, "ping-three");
    rig.expect(OWNER, "pong-three.");
    assert_eq!(rig.model.last().model, "gemini-flash-latest");
}

#[test]
fn a_cards_key_of_unknown_form_is_asked_about_after_the_claim() {
    let (hosted, rig) = Hosted::with_rig();
    let rig = rig.with("telegram.allow_from = []\ntelegram.claim_phrase = 'seven herons on a wire'");
    let rig = boot(rig, &format!("model_key = {}\n", Service::named("deepseek").key));
    rig.say(OWNER, "seven herons on a wire");
    let question = rig.expect(OWNER, "Whose key");
    assert_eq!(hosted.seen(), []);
    rig.telegram.press(&question, "DeepSeek", OWNER);
    rig.expect(OWNER, "kept your DeepSeek key");
    converse(&rig);
    assert!(hosted.seen().iter().all(|(provider, _)| *provider == "deepseek"));
}

#[test]
fn a_new_key_on_an_owned_devices_card_is_asked_about_at_the_start_and_can_be_declined() {
    let (_hosted, rig) = with_key("groq");
    let rig = boot(rig, "model_key = 0123456789abcdefUnknown\n");
    rig.telegram.press(&rig.expect(OWNER, "Whose key"), "None of these", OWNER);
    rig.expect(OWNER, "I will not use that key");
    converse(&rig);
}

#[test]
fn a_key_with_words_around_it_or_with_no_mark_reaches_no_model_and_a_wrong_press_can_be_put_right() {
    for (provider, title, message) in
        [("qwen", "Alibaba Qwen", "here is my key: DASHSCOPE_API_KEY={}, thanks"), ("mistral", "Mistral", "{}")]
    {
        let ((_hosted, rig), key) = (Hosted::with_rig(), Service::named(provider).key);
        rig.start();
        rig.telegram.press(&rig.ask(OWNER, &message.replace("{}", key)), "DeepSeek", OWNER);
        assert!(rig.expect(OWNER, "DeepSeek does not accept that key").text.contains("Whose key"));
        rig.telegram.press(&rig.ask(OWNER, &format!("/secret {key}")), title, OWNER);
        rig.expect(OWNER, &format!("kept your {title} key, and it works.\n\nI think with it"));
        converse(&rig);
        assert_eq!(rig.telegram.calls("deleteMessage").len(), 2);
        assert!(rig.model.requests().iter().all(|request| !request.raw.contains(key)));
    }
}

#[test]
fn a_pasted_key_never_goes_to_another_server_under_its_providers_name() {
    let rig = Rig::new();
    let url = format!("{}/v1", rig.model.server.url);
    let rig = rig.with(&format!("agent.model = 'openai/sim'\nproviders.openai.base_url = '{url}'")).started();
    assert!(rig.ask(OWNER, "/secret sk-proj-simulated").text.contains("which is not OpenAI"));
    assert_eq!((rig.ask(OWNER, "ping-a").text.as_str(), rig.model.last().key.as_str()), ("pong-a.", ""));
}

#[test]
fn a_key_of_known_form_at_the_top_of_the_settings_needs_no_question() {
    let (_hosted, rig) = Hosted::with_rig();
    converse(&rig.with("model_key = 'gsk_simulated'").started());
}

#[test]
fn a_message_that_waits_for_a_model_is_answered_after_any_way_of_choosing_one_unless_it_was_stopped() {
    let waiting = || {
        let (hosted, rig) = with_key("openai");
        let rig = rig.with("agent.model = 'openai/gpt-1-luna'").started();
        let question = rig.ask(OWNER, "ping-a");
        (hosted, rig, question)
    };
    let (_hosted, rig, question) = waiting();
    rig.say(OWNER, "/config set agent.model openai/default");
    rig.expect(OWNER, "pong-a.");
    rig.telegram.press(&question, "GPT 6 Luna", OWNER);
    rig.expect(OWNER, "has been answered");

    let (_hosted, rig, _) = waiting();
    rig.telegram.press(&rig.ask(OWNER, "/model"), "GPT 6 Luna", OWNER);
    rig.expect(OWNER, "pong-a.");
    assert_eq!(status(&rig)["model"], "openai/gpt-6-luna");

    let (_hosted, rig, question) = waiting();
    assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
    rig.telegram.press(&question, "GPT 6 Luna", OWNER);
    rig.expect(OWNER, "I now use");
    assert!(rig.ask(OWNER, "ping-b").text.ends_with("pong-b."));
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn the_model_command_takes_a_provider_and_tries_a_default_again_and_refuses_what_cannot_work() {
    let (hosted, rig) = with_key("openai");
    hosted.offer("openai", "gpt-9-luna");
    rig.start();
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "no longer offers");
    assert!(rig.ask(OWNER, "/model openai/default").text.contains("now uses GPT 9 Luna (OpenAI)"));
    assert!(rig.ask(OWNER, "/model groq").text.contains("no key for groq"));
    assert_eq!(labels(&rig.ask(OWNER, "/model chatgpt")), ["Continue with ChatGPT"]);

    hosted.offer("openai", "gpt-6-luna gpt-9-luna");
    rig.ask(OWNER, "/model openai/gpt-6-luna");
    assert_eq!((rig.ask(OWNER, "ping-b").text.as_str(), rig.model.last().model.as_str()), ("pong-b.", "gpt-6-luna"));
}

#[test]
fn the_default_that_serves_guests_beside_a_plan_is_succeeded_too() {
    let (hosted, rig) = with_key("openai");
    hosted.offer("openai", "gpt-9-luna");
    let rig = rig.with("agent.model = 'chatgpt/default'").started();
    make_guest(&rig, STRANGER);
    assert_eq!(rig.ask(STRANGER, "ping-a").text, "pong-a.");
}
