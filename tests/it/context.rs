//! Compaction, the small prompt, and the choice of model.

use crate::support::*;

const FACT: &str = "FACT the spare key is in /srv/box-4711/key.txt";

fn is_notes(request: &Request) -> bool {
    request.said.contains("Task: list the lasting facts")
}

fn is_summary(request: &Request) -> bool {
    request.said.contains("Task: write the summary")
}

/// Each `FACT` in a text, up to its semicolon.
fn facts(text: &str) -> Vec<String> {
    let facts = text.match_indices("FACT ").filter_map(|(at, _)| Some(text[at..].split_once(';')?.0));
    facts.map(|fact| format!("- {fact};")).collect()
}

/// It has no memory of its own: all that it says of facts is copied from the request.
fn copier(request: &Request) -> Reply {
    let shown = facts(&request.raw).join("\n");
    if is_notes(request) {
        Reply::text(if shown.is_empty() { "NO_REPLY" } else { &shown })
    } else if is_summary(request) {
        Reply::text(format!("We chatted.\n{shown}"))
    } else if request.said.contains("recall") {
        Reply::text(format!("I see: {shown}"))
    } else if let Some((_, query)) = request.said.split_once("search for ") {
        request.results.last().map_or_else(|| Reply::call("memory_search", json!({"query": query})), Reply::text)
    } else if request.said.contains("look") && request.results.is_empty() {
        Reply::call("read", json!({"path": "AGENTS.md"})).and_call("read", json!({"path": "."}))
    } else {
        pong(request)
    }
}

fn notes(rig: &Rig) -> String {
    crate::housekeeping::notes_in(rig, "")
}

fn filler(turn: usize) -> String {
    format!("ping-{turn} {}", "word ".repeat(300))
}

fn count(rig: &Rig, picks: fn(&Request) -> bool) -> usize {
    [rig.model.requests(), rig.model.chores()].iter().flatten().filter(|request| picks(request)).count()
}

#[test]
fn f22_a_fact_from_turn_3_is_known_at_turn_500_in_a_window_of_8000() {
    let rig = Rig::new()
        .with_api(Api::Anthropic)
        .with("[agent]\ncontext_tokens = 8000")
        .with_brain(copier)
        .with_clerk(copier)
        .started();
    rig.model.set_window(6000);
    // The model takes no note of the dog, and leaves it out of its summaries.
    let third = format!("{FACT}; the dog is called Biscuit");
    for turn in 1..500 {
        let extra = if turn == 3 { &third } else { ["look", "hm", "well", "so", "and", "yes", "no"][turn % 7] };
        let answer = rig.ask(OWNER, &format!("ping-{turn} {extra}; {}", "word ".repeat(turn % 40)));
        assert_eq!(answer.text, format!("pong-{turn}."));
        if turn == 250 {
            rig.terminate();
            rig.start();
        }
    }
    assert!(rig.ask(OWNER, "recall").text.contains(FACT));
    assert!(!rig.model.last().raw.contains("Biscuit"));
    rig.ask(OWNER, "search for what the dog is called");
    assert!(rig.model.last().results[0].contains("Biscuit"));
    wait_until(|| notes(&rig).contains(FACT));
    assert_eq!(notes(&rig).matches(FACT).count(), 1);
    assert!(rig.cli(&["sessions", "show", "telegram:direct:1001", "--last", "9999"]).ok().contains("ping-3 FACT"));

    let requests = rig.model.requests();
    assert!(requests.iter().chain(&rig.model.chores()).all(|request| request.tokens() <= 6000));
    assert!((10..40).contains(&count(&rig, is_summary)), "{}", count(&rig, is_summary));
    // Only a compaction ends an epoch.
    for pair in requests.windows(2).filter(|pair| pair.iter().all(|request| !request.tools.is_empty())) {
        assert_eq!((&pair[0].system, &pair[0].body["tools"]), (&pair[1].system, &pair[1].body["tools"]));
        assert!(pair[1].steps.starts_with(&pair[0].steps));
    }
}

#[test]
fn f22_an_overflow_is_met_with_a_summary() {
    let rig = Rig::new().with_brain(copier).with_clerk(copier).started();
    rig.model.set_window(5000);
    rig.ask(OWNER, &format!("{FACT};"));
    for turn in 0..20 {
        assert_eq!(rig.ask(OWNER, &filler(turn)).text, format!("pong-{turn}."));
    }
    wait_until(|| notes(&rig).contains(FACT));
    assert_eq!(count(&rig, |request| request.tokens() > 5000), 1);
    assert!(rig.model.last().system.contains(FACT));
}

#[test]
fn f22_notes_are_appended_once_though_a_crash_repeats_the_compaction() {
    let rig = Rig::new().with_brain(copier).with_clerk(copier).started();
    rig.ask(OWNER, "FACT one of two;");
    rig.ask(OWNER, "/compact");
    wait_until(|| notes(&rig).contains("FACT one"));
    let day = std::fs::read_dir(rig.workspace().join("memory")).unwrap().next().unwrap().unwrap().path();
    let earlier = notes(&rig) + "My own line, with no ending";
    std::fs::write(&day, &earlier).unwrap();

    rig.ask(OWNER, &format!("{FACT};"));
    let gate = Gate::new();
    rig.model.set_clerk(|_| Reply::text("- Worded as it never will be again"));
    rig.model.script([Reply::text("lost").held(&gate)]);
    rig.say(OWNER, "/compact keep the paths");
    gate.wait_reached();
    rig.restart();
    wait_until(|| rig.telegram.showing(OWNER, "Summarised 2 messages").len() == 2);
    assert!(rig.model.last().said.contains("keep the paths"));
    wait_until(|| notes(&rig).contains("Worded as"));
    assert!(std::fs::read_to_string(day).unwrap().starts_with(&format!("{earlier}\n")));
    assert!(notes(&rig).contains("Worded as") && count(&rig, is_notes) == 2);

    rig.say(OWNER, "recall");
    let seen = rig.expect(OWNER, "I see").text;
    assert!(seen.contains(FACT) && seen.contains("FACT one") && rig.model.last().steps.len() == 1);
    assert!(rig.cli(&["usage"]).ok().contains("compaction: "));
    rig.ask(OWNER, "/new");
    assert!(!rig.ask(OWNER, "recall").text.contains("FACT"));
}

#[test]
fn paths_and_links_outlast_summaries_that_drop_them() {
    let rig = Rig::new().with("[agent]\ncontext_tokens = 8000").with_brain(copier).with_clerk(copier).started();
    let many: String = (0..100).map(|n| format!(" /var/spool/{n}.txt")).collect();
    for said in ["see (/srv/été/a.txt), and `https://a.example/b?c=1`. Yes and/or no", "nothing new"] {
        rig.ask(OWNER, said);
        rig.ask(OWNER, "/compact");
    }
    rig.ask(OWNER, &many);
    assert!(rig.model.last().system.ends_with("Also mentioned: /srv/été/a.txt https://a.example/b?c=1\n"));
    rig.ask(OWNER, "/compact");
    rig.ask(OWNER, "hello");
    assert!((20..40).contains(&rig.model.last().system.matches("/var/spool/").count()));
}

#[test]
fn a_guest_gets_a_summary_and_leaves_the_owner_no_notes_and_nor_does_a_model_that_may_not_write() {
    for (chat, settings) in [(GROUP, ""), (OWNER, "[tools]\ndeny = 'write'")] {
        let rig = Rig::new().with(settings).with_brain(copier).with_clerk(copier).started();
        let mention = json!([{"type": "mention", "offset": 0, "length": BOT_NAME.len() + 1}]);
        rig.telegram.post(chat, OWNER, json!({"text": format!("@{BOT_NAME} {FACT};"), "entities": mention}));
        rig.expect(chat, "ok");
        rig.telegram.say_in(chat, OWNER, &format!("/compact@{BOT_NAME}"));
        rig.expect(chat, "Summarised");
        rig.say(OWNER, "/tidy");
        rig.expect(OWNER, if chat == GROUP { "could not tidy" } else { "I keep no notes" });
        let saved = usize::from(chat == GROUP);
        assert_eq!((notes(&rig).as_str(), count(&rig, is_notes), count(&rig, is_summary)), ("", saved, 1));
    }
}

#[test]
fn f22_if_summarising_fails_the_history_is_cut_and_the_user_told_once() {
    let refusing = |request: &Request| if is_summary(request) { Reply::text("NO_REPLY") } else { copier(request) };
    let rig = Rig::new().with("[agent]\ncontext_tokens = 5000").with_brain(refusing).started();
    rig.ask(OWNER, &filler(0));
    assert!(rig.ask(OWNER, "/compact").text.contains("nothing has changed"));
    let told = (1..12).find(|turn| rig.ask(OWNER, &filler(*turn)).text.contains("could not summarise")).unwrap();
    assert!(told > 2 && rig.expect(OWNER, &format!("pong-{told}.")).text.contains("left my sight"));
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
    assert!(!rig.model.last().raw.contains("ping-0 "));
}

#[test]
fn f22_a_provider_that_fails_when_the_window_is_full_costs_no_history() {
    let rig = Rig::new().with("[agent]\ncontext_tokens = 5000").with_brain(copier).with_clerk(copier).started();
    rig.ask(OWNER, &format!("{FACT};"));
    rig.model.set_brain(|_| Reply::error(401, "bad key"));
    (0..8).for_each(|turn| assert!(rig.ask(OWNER, &filler(turn)).text.contains("refused the API key")));
    assert!(count(&rig, is_summary) > 0);
    rig.model.set_brain(copier);
    let answer = rig.ask(OWNER, "recall").text;
    assert!(answer.contains(FACT) && !answer.contains("could not summarise"), "{answer}");
}

#[test]
fn a_first_request_keeps_to_its_size() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let rig = Rig::new().with_api(api).started();
        rig.ask(OWNER, "hello");
        assert!(rig.model.last().raw.len() <= 8_550, "{}", rig.model.last().raw.len());
        assert!(rig.model.last().schemas.contains(&"process".to_owned()));
        for settings in ["prompt = 'small'", "context_tokens = 4096"] {
            let rig = Rig::new().with_api(api).with(&format!("[agent]\n{settings}")).started();
            rig.write("MEMORY.md", "A line of a long file, as people keep them.\n".repeat(400));
            rig.ask(OWNER, "hello");
            assert!(rig.model.last().raw.len() <= 4000, "{}", rig.model.last().raw);
        }
    }
}

#[test]
fn a_window_of_4096_holds_tools_and_a_long_conversation() {
    let rig = Rig::new().with("[agent]\ncontext_tokens = 4096").with_brain(copier).with_clerk(copier).started();
    rig.ask(OWNER, &format!("{FACT};"));
    for turn in 0..12 {
        assert_eq!(rig.ask(OWNER, &format!("run-t{turn} {}", "word ".repeat(150))).text, format!("pong-t{turn}."));
    }
    rig.model.script([Reply::exec("seq 100000"), Reply::exec("seq 200000"), Reply::exec("seq 300000")]);
    assert!(rig.ask(OWNER, "recall").text.contains(FACT));
    assert!(rig.model.requests().iter().all(|request| request.tokens() <= 3072));
}

/// Without the memory tools, all fit.
#[test]
fn tools_that_were_left_out_are_reached_by_name_and_pass_the_gate() {
    let rig = Rig::new().with("[agent]\nprompt = 'small'").started();
    let patch = json!({"input": "*** Begin Patch\n*** Add File: made\n+yes\n*** End Patch"});
    let more = |arguments| Reply::call("more_tools", arguments);
    rig.model.script([more(json!({"name": "apply_patch"})), more(json!({"name": "apply_patch", "arguments": patch}))]);
    rig.ask(OWNER, "go");
    let request = rig.model.last();
    assert!(!request.schemas.contains(&"apply_patch".to_owned()) && request.results[0].contains("Begin Patch"));
    assert_eq!(rig.read("made").as_deref(), Some("yes\n"));

    let rig = Rig::new().with("[agent]\nprompt = 'small'\n[tools]\ndeny = 'apply_patch'").started();
    rig.model.script([more(json!({"name": "apply_patch", "arguments": patch}))]);
    rig.ask(OWNER, "go");
    assert!(rig.read("made").is_none() && !rig.model.last().results[0].contains("apply_patch"));
}

#[test]
fn context_shows_where_the_tokens_go_without_a_model() {
    let rig = Rig::new().with("[agent]\ncontext_tokens = 20000").started();
    rig.write("MEMORY.md", "m".repeat(3000));
    let text = rig.ask(OWNER, "/context").text;
    assert!(text.contains("of 20000 tokens") && text.contains("MEMORY.md: 1000"), "{text}");
    assert!(text.contains("Messages (0)") && rig.model.requests().is_empty());
    rig.ask(OWNER, "run-a");
    assert!(rig.ask(OWNER, "/context").text.contains("Messages (4)"));
}

#[test]
fn an_owner_chooses_a_model_and_a_thinking_level_for_one_conversation() {
    let rig = Rig::new().with("[agent.aliases]\nbig = 'sim/large'").started();
    let asked = || (rig.model.last().model, rig.model.last().body["reasoning_effort"].clone());
    let list = rig.ask(OWNER, "/model");
    assert!(
        list.text.contains("I think with sim (sim)")
            && crate::support::details(&rig, &list).contains("2. sim/large (big)")
    );
    for (command, reply) in [
        ("/model Big", "now uses large (sim)"),
        ("/model nobody/x", "no provider called nobody"),
        ("/model 7", "I know no model"),
        ("/think max", "high"),
        ("/think sideways", "takes off"),
    ] {
        assert!(rig.ask(OWNER, command).text.contains(reply), "{command}");
    }
    rig.terminate();
    rig.start();
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
    assert_eq!(asked(), ("large".to_owned(), json!("high")));
    assert!(details(&rig, &rig.ask(OWNER, "/status")).contains("sim/large"));
    rig.cli(&["ask", "another conversation"]).ok();
    assert_eq!(asked(), ("sim".to_owned(), Value::Null));
    rig.ask(OWNER, "/model default");
    rig.ask(OWNER, "ping-b");
    assert!(asked() == ("sim".to_owned(), json!("high")) && rig.model.last().raw.contains("ping-a"));
    rig.telegram.say_in(GROUP, OWNER, &format!("/model@{BOT_NAME} big"));
    rig.expect(GROUP, "Only an owner");
}

#[test]
fn a_fallback_with_a_small_window_is_announced_once_and_costs_no_history() {
    let rig = Rig::new();
    let spare = format!("[providers.spare]\nbase_url = '{}/v1'\ncontext_tokens = 4096", rig.model.server.url);
    let rig = rig.with("[agent]\nfallbacks = ['spare/spare']").with(&spare).started();
    (0..12).for_each(|turn| drop(rig.ask(OWNER, &filler(turn))));
    rig.model
        .set_brain(|request| if request.model == "sim" { Reply::error(404, "no such model") } else { pong(request) });
    let first = rig.ask(OWNER, "ping-a").text;
    assert!(first.starts_with("pong-a.") && first.contains("spare/spare is answering, because sim/sim"), "{first}");
    assert_eq!(rig.ask(OWNER, "run-b").text, "pong-b.");
    assert!(rig.model.requests().iter().all(|request| request.model == "sim" || request.tokens() <= 3072));

    rig.model.set_brain(pong);
    assert!(rig.ask(OWNER, "ping-c").text.contains("sim/sim is answering again"));
    assert!(rig.model.last().raw.contains("ping-0 ") && rig.model.last().raw.contains("pong-b."));
    assert_eq!(rig.ask(OWNER, "ping-d").text, "pong-d.");
}

#[test]
fn f57_a_summary_that_is_cut_short_replaces_nothing_and_half_a_note_is_not_kept() {
    let cut = |text: &str| {
        let choices = json!([{"index": 0, "delta": {"content": text}, "finish_reason": "length"}]);
        Reply::raw([format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": choices}))])
    };
    let rig = Rig::new().with("[agent]\ncontext_tokens = 8000").with_brain(move |request| match request {
        _ if is_summary(request) => cut("The"),
        _ => pong(request),
    });
    rig.model.set_clerk(move |_| cut("- The dog is Biscuit\n- The alarm code is 47"));
    rig.start();
    rig.ask(OWNER, FACT);
    let answer = rig.ask(OWNER, "/compact").text;
    assert!(answer.contains("nothing has changed") && answer.contains("before the end"), "{answer}");
    assert!(crate::housekeeping::tidy(&rig).text.contains("could not tidy"));
    assert!(notes(&rig).contains("Biscuit") && !notes(&rig).contains("code"));
    rig.ask(OWNER, "hello");
    assert!(rig.model.last().raw.contains(FACT));

    assert!((0..30).any(|turn| rig.ask(OWNER, &filler(turn)).text.contains("could not summarise")));
    assert!(!rig.model.last().system.contains("Earlier in this conversation"));
}
