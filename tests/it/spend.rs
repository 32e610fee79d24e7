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
    let text = rig.ask(OWNER, "/usage").text;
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
