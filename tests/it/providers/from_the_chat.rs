//! What an owner asks for in their own words is set up with one press or one key, and what waited then goes on.

use super::hosted::{DRAWN, Hosted, SPOKEN, Service, WORKSPACE};
use super::{labels, with_key};
use crate::support::{OWNER, Reply, Rig, STRANGER, Sent, details, json, make_guest, status, wait_until};
use crate::tools::assert_has;

/// Has the model make one call and then keep silent, and gives what the owner is sent.
fn brings(rig: &Rig, tool: &str, arguments: serde_json::Value) -> Sent {
    rig.model.script([Reply::call(tool, arguments), Reply::text("NO_REPLY")]);
    let before = rig.model.requests().len();
    let sent = rig.ask(OWNER, "please");
    wait_until(|| rig.model.requests().len() == before + 2);
    sent
}

fn speak(rig: &Rig, chat: i64) {
    rig.telegram.post(chat, chat, json!({"voice": rig.telegram.file(b"OggS")}));
}

#[test]
fn use_claude_takes_one_key_which_is_tried_first() {
    let (hosted, rig) = with_key("groq");
    rig.start();
    let patch = json!({"action": "config.patch", "raw": {"agent.model": "anthropic/default"}});
    let question = brings(&rig, "gateway", patch);
    for part in ["platform.claude.com/settings/keys", "/secret anthropic KEY", "Claude Sonnet 5.5 (Anthropic)"] {
        assert_has(&question.text, part);
    }
    rig.say(OWNER, "/secret anthropic sk-ant-api03-mistyped");
    rig.expect(OWNER, "Anthropic does not accept that key");
    assert!(!rig.state_dir().join("overlay.json").exists());

    rig.restart();
    hosted.want_workspace();
    rig.say(OWNER, &format!("/secret anthropic {}", Service::named("anthropic").key));
    assert_has(&rig.expect(OWNER, "cannot use it yet").text, "wrkspc_");
    rig.expect(OWNER, "I am checking your Anthropic key, and will tell you whether it works.");
    assert_eq!(status(&rig)["model"], "groq/openai/gpt-oss-120b");
    rig.say(OWNER, WORKSPACE);
    let done = rig.expect(OWNER, "key, and it works.");
    assert_has(&done.text, "Changed. The model that I think with: Claude Sonnet 5.5 (Anthropic).");
    wait_until(|| rig.model.last().said.contains("Do what was waiting"));
    assert_eq!(rig.model.last().model, "claude-sonnet-5-5");
}

#[test]
fn a_key_is_tried_on_the_usual_model_and_its_trouble_names_the_company() {
    let (_hosted, rig) = with_key("groq");
    rig.start();
    rig.model.script([Reply::error(402, "Your credit balance is too low")]);
    rig.say(OWNER, &format!("/secret anthropic {}", Service::named("anthropic").key));
    let news = rig.expect(OWNER, "Your account with Anthropic is out of credit.");
    assert!(!news.text.contains("claude-"), "{}", news.text);
    assert_has(&details(&rig, &news), "anthropic/claude-sonnet-5-5");
}

#[test]
fn a_wrong_key_never_displaces_one_that_works() {
    let (_hosted, rig) = with_key("openai");
    rig.start();
    rig.say(OWNER, "/secret sk-proj-mistyped");
    assert_has(&details(&rig, &rig.expect(OWNER, "does not accept")), "Incorrect API key");
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
}

#[test]
fn a_message_that_had_no_model_or_a_refused_key_is_answered_once_there_is_a_good_one() {
    let (_hosted, rig) = Hosted::with_rig();
    rig.start();
    assert_has(&rig.ask(OWNER, "ping-first").text, "no model");
    rig.say(OWNER, "/secret sk-proj-simulated");
    rig.expect(OWNER, "pong-first.");

    let (_hosted, rig) = Hosted::with_rig();
    let rig = rig.with_env("OPENAI_API_KEY", "sk-proj-revoked").started();
    assert_has(&rig.ask(OWNER, "hello").text, "/secret");
    rig.say(OWNER, "/secret sk-proj-simulated");
    wait_until(|| rig.model.requests().iter().any(|request| request.raw.contains("last message has no answer")));
}

#[test]
fn voice_notes_speech_and_pictures_need_no_setting_where_the_provider_can_do_them() {
    for (provider, hears, speaks, draws) in [
        ("openai", "gpt-transcribe", "gpt-audio-1.5", "gpt-image-2.6-flare"),
        ("openrouter", "openai/whisper-large-v3", "mistralai/voxtral-mini-tts-2603", "openai/gpt-image-2.6-flare"),
        ("gemini", "gemini-3.5-transcribe", "gemini-3.8-flash-tts", "gemini-3.1-flash-image"),
        ("mistral", "voxtral-mini-transcribe-latest", "voxtral-mini-tts-latest", ""),
        ("xai", "grok-voice-transcribe-2.0", "", "grok-imagine-image"),
    ] {
        let (hosted, rig) = with_key(provider);
        hosted.offer(provider, &format!("{} {hears} {speaks} {draws}", Service::named(provider).models));
        rig.start();
        speak(&rig, OWNER);
        rig.expect(OWNER, "pong-heard.");
        let tools = [
            ("tts", speaks, json!({"text": "Hello"}), SPOKEN),
            ("image_generate", draws, json!({"prompt": "a pea"}), DRAWN),
        ];
        for (tool, model, arguments, made) in tools {
            assert_eq!(rig.model.last().tools.iter().any(|it| it == tool), !model.is_empty(), "{provider} {tool}");
            if !model.is_empty() {
                assert_eq!(brings(&rig, tool, arguments).file.expect(provider).bytes, made);
            }
        }
    }
}

#[test]
fn a_voice_note_goes_to_another_company_only_on_a_press_and_is_then_answered() {
    let (hosted, rig) = with_key("anthropic");
    let rig = rig.with_env("OPENAI_API_KEY", Service::named("openai").key).started();
    make_guest(&rig, STRANGER);
    speak(&rig, STRANGER);
    assert!(rig.expect(STRANGER, "ask my owner").buttons.is_empty());
    speak(&rig, OWNER);
    let offer = rig.expect(OWNER, "I cannot hear voice notes yet");
    assert_eq!((labels(&offer), hosted.seen()), (vec!["Use my OpenAI key", "Other ways"], vec![]));
    rig.telegram.press(&offer, "Use my OpenAI key", OWNER);
    rig.expect(OWNER, "pong-heard.");
    assert_has(&rig.model.last().said, "The model that hears voice notes: GPT Transcribe (OpenAI)");
}

#[test]
fn with_hearing_off_or_no_key_for_it_one_key_brings_it() {
    let (_hosted, rig) = with_key("openai");
    let rig = rig.with("media.transcription_model = 'off'").started();
    speak(&rig, OWNER);
    rig.telegram.press(&rig.expect(OWNER, "cannot hear"), "Other ways", OWNER);
    rig.expect(OWNER, "OpenAI is the easiest, since I have your key");
    rig.telegram.press(&rig.expect(OWNER, "Each of these companies"), "Groq", OWNER);
    rig.expect(OWNER, "/secret groq KEY");
    rig.say(OWNER, "/secret groq gsk_simulated");
    rig.expect(OWNER, "pong-heard.");
    assert_eq!(status(&rig)["model"], "openai/gpt-6-luna");
}

#[test]
fn the_model_hears_that_a_key_failed_its_check_and_a_press_checks_it_again_or_takes_it_back() {
    for is_wanted in [true, false] {
        let (_hosted, rig) = with_key("groq");
        rig.start();
        brings(&rig, "gateway", json!({"action": "config.patch", "raw": {"agent.model": "anthropic/default"}}));
        rig.model.script([Reply::error(402, "Your credit balance is too low")]);
        rig.say(OWNER, &format!("/secret anthropic {}", Service::named("anthropic").key));
        let news = rig.expect(OWNER, "cannot use it yet");
        assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
        assert_has(&rig.model.last().said, "its check failed");
        if is_wanted {
            rig.telegram.press(&news, "Check again", OWNER);
            assert_has(&rig.expect(OWNER, "key, and it works.").text, "Claude Sonnet 5.5 (Anthropic)");
        } else {
            rig.telegram.press(&news, "Take the key back", OWNER);
            rig.expect(OWNER, "Undone");
            rig.telegram.press(&news, "Check again", OWNER);
            rig.expect(OWNER, "I no longer have that key");
        }
    }
}
