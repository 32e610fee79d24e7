//! `/usage`, and the daily budget.

use crate::support::*;

/// A reply for which the server reports these counts.
fn counted(text: &str, prompt: u64, cached: u64, output: u64) -> Reply {
    let choices = json!([{"index": 0, "delta": {"content": text}, "finish_reason": "stop"}]);
    let usage = json!({
        "prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached},
    });
    Reply::raw([format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": choices, "usage": usage}))])
}

fn usage(rig: &Rig) -> Value {
    serde_json::from_str(&rig.cli(&["usage", "--json"]).ok()).unwrap()
}

/// A fixed zone in which it is now about this hour, so that no test meets a midnight by chance.
fn zone_at(hour: i64, days_ahead: i64) -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 3600 % 24;
    format!("<ZZZ>{}", now - hour - 24 * days_ahead)
}

fn at_noon() -> Rig {
    Rig::new().with_env("TZ", &zone_at(12, 0))
}

#[test]
fn usage_is_shown_by_day_model_and_cause() {
    let rig = at_noon().with("[providers.sim.prices]\nsim = { input = 10, output = 100, cache_read = 1 }").started();
    rig.model.script([counted("one", 100_000, 75_000, 1000)]);
    rig.ask(OWNER, "hello");
    rig.terminate();
    rig.start();
    let text = details(&rig, &rig.ask(OWNER, "/usage"));
    for row in ["Today", "sim/sim", "owner"] {
        assert!(text.contains(&format!("{row}: 1 call, 100000 in (75% from cache), 1000 out, $0.43")), "{text}");
    }
    let json = usage(&rig);
    assert_eq!(json["by_day"][0]["tokens"]["cache_read"], 75_000);
    assert_eq!((&json["by_model"][0]["usd"], &json["by_cause"][0]["cause"]), (&json!(0.425), &json!("owner")));
}

#[test]
fn a_call_with_no_counts_is_estimated_and_an_unknown_price_is_not_free() {
    let rig = at_noon().with("[agent]\nmodel = 'sim/big:cloud'\n[budget]\ndaily_usd = 0.001");
    rig.model.script([counted("one", 0, 0, 0)]);
    rig.cli(&["ask", "hello"]).ok();
    let json = usage(&rig);
    assert_eq!(json["today"]["tokens"]["input"], rig.model.last().raw.len().div_ceil(4));
    assert!(json["today"]["usd"].is_null() && rig.cli(&["usage"]).ok().contains("cost unknown"));
    assert!(rig.cli(&["ask", "again"]).stderr.contains("unknown price"));
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn f25_the_budget_warns_stops_outlasts_a_crash_and_can_be_raised() {
    let rig = at_noon().with("[budget]\ndaily_tokens = 1000").started();
    rig.model.script([700, 100, 50, 150].map(|tokens| counted(&format!("took {tokens}."), tokens - 1, 0, 1)));
    for tokens in [700, 100, 50, 150] {
        rig.say(OWNER, "hello");
        rig.expect(OWNER, &format!("took {tokens}."));
    }
    let warnings: Vec<_> = rig.telegram.sent().into_iter().filter(|sent| sent.text.contains("budget")).collect();
    assert!(warnings.len() == 2 && warnings[0].text.contains("nearly used up: 800 of 1000 tokens"));
    rig.restart();
    assert!(rig.cli(&["ask", "ping-a"]).stderr.contains("is used up"));
    assert_eq!(rig.model.requests().len(), 4);
    assert!(rig.cli(&["ask", "/budget raise $2"]).ok().contains("in tokens"));
    assert!(rig.cli(&["ask", "/budget raise 50k"]).ok().contains("1000 of 51000 tokens"));
    rig.restart();
    assert!(rig.cli(&["ask", "ping-b"]).ok().contains("pong-b."));
}

#[test]
fn f25_the_budget_stops_a_turn_between_its_calls() {
    let rig = at_noon().with("[budget]\ndaily_tokens = 10").with_brain(|_| Reply::call("read", json!({"path": "."})));
    assert!(rig.cli(&["ask", "go"]).stderr.contains("is used up"));
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn f25_a_date_that_goes_back_gives_no_new_budget_and_the_next_day_does() {
    // A zone can be a day from UTC at most.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
    let (earlier, later) = if now < 12 { (zone_at(12, -1), zone_at(12, 0)) } else { (zone_at(12, 0), zone_at(12, 1)) };
    for (first, second, answered) in [(&later, &earlier, false), (&earlier, &later, true)] {
        let rig = Rig::new().with("[budget]\ndaily_tokens = 10").with_env("TZ", first);
        rig.cli(&["ask", "ping-a"]).ok();
        let rig = rig.with_env("TZ", second);
        assert_eq!(rig.cli(&["ask", "ping-b"]).stdout.contains("pong-b."), answered);
        assert_eq!(usage(&rig)["by_day"].as_array().unwrap().len(), 1 + usize::from(answered));
    }
}

/// A gateway at home that passes calls on to a model at $3 a million tokens in.
const PAID: &str = "[agent]\nmodel = 'sim/claude-sonnet-4-5'";

#[test]
fn five_dollars_a_day_is_the_default_and_a_button_raises_it_and_has_the_message_answered() {
    let rig = at_noon().with(PAID).started();
    rig.model.script([counted("one", 1_400_000, 0, 1), counted("two", 300_000, 0, 1)]);
    rig.say(OWNER, "hello");
    rig.expect(OWNER, "nearly used up: $4.21 of $5.00");
    rig.telegram.say_in(GROUP, STRANGER, &format!("@{BOT_NAME} hello"));
    rig.expect(GROUP, "Guests have used up");
    rig.say(OWNER, "the rest is mine");
    rig.expect(OWNER, "two");

    let refusal = rig.ask(OWNER, "water the ferns");
    assert!(refusal.text.contains("is used up") && rig.model.requests().len() == 2, "{}", refusal.text);
    rig.say(OWNER, "/remind 0s tea");
    rig.expect(OWNER, "Reminder: tea");
    rig.model.script([Reply::text("watered")]);
    rig.telegram.press(&refusal, "Allow $5.00 more today", OWNER);
    let raised = rig.expect(OWNER, "$5.11 of $10.00");
    rig.expect(OWNER, "watered");
    assert!(rig.model.last().raw.contains("water the ferns"));
    rig.telegram.press(&refusal, "Allow", OWNER);
    rig.expect(OWNER, "I have not raised it");
    assert_eq!(rig.model.requests().len(), 3);
    rig.telegram.press(&raised, "Allow $10.00 every day", OWNER);
    wait_until(|| usage(&rig)["budget"]["daily_usd"] == 15.0);
}

#[test]
fn a_model_at_home_goes_on_when_the_dollars_are_spent_and_a_paid_fallback_does_not() {
    let rig = at_noon().with("[agent]\nfallbacks = ['sim/big:cloud']").started();
    rig.model.script([Reply::error(400, "not now"), counted("costly", 1_000_000, 0, 1)]);
    rig.say(OWNER, "hello");
    rig.expect(OWNER, "costly");
    assert!(rig.ask(OWNER, "ping-a").text.contains("pong-a."));
    rig.model.script([Reply::error(400, "not now")]);
    assert!(rig.ask(OWNER, "ping-b").text.contains("budget is used up"));
    assert_eq!(rig.model.last().model, "sim");

    reload(&rig, "[budget]\ndaily_usd = 'unlimited'");
    rig.model.script([Reply::error(400, "not now")]);
    assert!(rig.ask(OWNER, "ping-c").text.contains("pong-c."));
}

#[test]
fn a_call_of_no_known_price_does_not_hide_the_known_total() {
    let rig = at_noon().with(PAID).started();
    rig.model.script([counted("one", 99_995, 0, 1)]);
    rig.ask(OWNER, "hello");
    rig.ask(OWNER, "/model sim/big:cloud");
    rig.ask(OWNER, "hello");
    let text = details(&rig, &rig.ask(OWNER, "/usage"));
    assert!(text.lines().next().unwrap().ends_with("$0.30 and an unknown cost"), "{text}");
    assert_eq!(usage(&rig)["today"]["known_usd"], 0.3);
}

#[test]
fn calls_that_are_refused_empty_broken_off_or_stopped_all_count() {
    let (rig, gate) = (at_noon().with(PAID).started(), Gate::new());
    let today = || {
        let today = &usage(&rig)["today"];
        (today["calls"].as_u64().unwrap(), today["tokens"]["input"].as_u64().unwrap())
    };
    rig.model.script([Reply::error(500, "oops"), counted("", 10_000, 0, 9), counted("one", 100, 0, 1)]);
    rig.ask(OWNER, "hello");
    assert_eq!(today(), (3, 10_100));

    let long = || Reply::text("word ".repeat(100));
    rig.model.script([long().cut(), long().held_midway(&gate)]);
    rig.say(OWNER, "hello");
    gate.wait_reached();
    rig.ask(OWNER, "/stop");
    wait_until(|| today().0 == 5);
    assert_eq!(today().1, 10_100 + 2 * rig.model.last().raw.len().div_ceil(4) as u64);
    let before = today();
    rig.restart();
    assert_eq!(today(), before);
}

#[test]
fn embeddings_count_and_stop_at_the_limit() {
    let server = Server::new(Scheme::Http, |exchange| {
        let asked: Value = serde_json::from_slice(&exchange.body).unwrap();
        let data: Vec<_> = asked["input"].as_array().unwrap().iter().map(|_| json!({"embedding": [1, 2]})).collect();
        exchange.answer_json(200, &json!({"data": data, "usage": {"total_tokens": 15_000_000}}));
    });
    let settings = format!("providers.far.base_url = '{}/v1'\nmemory.embeddings = 'far/vectors:cloud'", server.url);
    let rig = at_noon().with(&settings).with("memory.conversations = false").started();
    rig.write("MEMORY.md", "The ferns are thirsty.");
    let search = || [Reply::call("memory_search", json!({"query": "ferns"})), Reply::text("searched")];
    rig.model.script(search());
    rig.say(OWNER, "look");
    rig.expect(OWNER, "$6.00 of $5.00");
    rig.expect(OWNER, "searched");
    rig.model.script(search());
    rig.ask(OWNER, "again");
    let result = &rig.model.last().results[0];
    assert!(result.contains("by words only") && result.contains("thirsty"), "{result}");
    assert!(rig.cli(&["memory", "search", "ferns"]).stderr.contains("budget"));
    assert!(details(&rig, &rig.ask(OWNER, "/usage")).contains("far/vectors:cloud: 2 calls, 30000000 in"));
}
