//! The `browser` tool. `just interop` has the long story, with forms, frames and a remote Chromium.

use crate::egress::Internet;
use crate::support::*;
use crate::tools::{Order, assert_has, call, obedient};

#[test]
fn it_is_offered_only_when_set_up_and_a_remote_one_is_reported() {
    let rig = obedient("");
    assert_has(&call(&rig, "browser", json!({"action": "tabs"})), "No browser is set up");
    assert!(!rig.model.last().tools.contains(&"browser".into()));

    reload(&rig, "[browser]\ncommand = ['no-such-browser']");
    assert_has(&call(&rig, "browser", json!({"action": "tabs"})), "not found");
    assert!(rig.model.last().tools.contains(&"browser".into()));
    let settings = format!("file://{}", rig.settings_path().display());
    for (url, refusal) in [(&settings, "`url` must be"), (&rig.model.server.url, "Refused by web.allow_hosts")] {
        assert_has(&call(&rig, "browser", json!({"action": "open", "url": url})), refusal);
    }
    assert_has(&Order::place(&rig, GROUP, STRANGER, "browser", json!({"action": "tabs"})).unprompted(), "guests.grant");
    assert!(!rig.ask(OWNER, "/status").text.contains("not fenced in"));

    let other = Server::new(Scheme::Http, |exchange| exchange.answer(404, &[], ""));
    let rig = obedient(&format!("[browser]\nurl = '{}'", other.url));
    assert_has(&call(&rig, "browser", json!({"action": "tabs"})), "debugging port");
    assert_has(&rig.ask(OWNER, "/status").text, "not fenced in");
    assert_has(&rig.cli(&["audit"]).stdout, "browser.remote");
}

#[test]
fn a_local_one_reads_the_public_web_alone_and_typing_needs_approval() {
    if !installed("chromium") {
        return;
    }
    in_own_namespaces("browser::a_local_one_reads_the_public_web_alone_and_typing_needs_approval", || {
        let (internet, rig) = (Internet::connect(), obedient("[browser]"));
        let private = ["rebound.example", "self.example", "203.0.113.1", "192.168.77.2", "printer.local", "localhost"];
        let pictures: String = private.iter().map(|host| format!("<img src=//{host}/inside>")).collect();
        internet.publish(&format!("echo '<html><input>{pictures}<img src=//other.example/outside>' > form"));
        let open = json!({"action": "open", "url": "http://good.example/form"});
        let page = call(&rig, "browser", open.clone());
        wait_until(|| internet.heard("/outside") == 1);

        let field = page.split("[ref=").nth(1).expect(&page).split(']').next().unwrap();
        let typing = || Order::by_owner(&rig, "browser", json!({"action": "type", "ref": field, "text": "diary"}));
        assert_has(&typing().denying(), "the owner said no");
        assert_has(&typing().answer("once"), r#"value="diary""#);

        // The profile's lock is left behind.
        rig.configure("[web]\nask = 'on-miss'");
        rig.restart();
        assert_has(&Order::by_owner(&rig, "browser", open).answer("once"), "textbox");
        assert_eq!((internet.heard("/outside"), internet.heard("/inside")), (1, 0));
    });
}
