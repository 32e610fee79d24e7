//! Telegram's webhook mode.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

const URL: &str = "https://bot.example/hook";

/// A gateway, and the port that it listens on. The port is held for it, since a free one could be taken meanwhile.
fn hooked() -> (Rig, Server) {
    let port = Server::new(Scheme::Http, |_| {});
    port.go_down();
    let rig = Rig::new().with(&format!(
        "[telegram]\npoll_timeout = '1s'\nwebhook = {{ url = '{URL}', listen = '127.0.0.1:{}' }}",
        port.port
    ));
    rig.spawn();
    (rig, port)
}

fn secret(rig: &Rig, registration: usize) -> String {
    let call = wait_for(|| rig.telegram.calls("setWebhook").get(registration).cloned());
    assert_eq!(call.params["url"], URL);
    call.params["secret_token"].as_str().unwrap().to_owned()
}

fn update(id: i64, text: &str) -> String {
    json!({"update_id": id, "message": {"message_id": id, "chat": {"id": OWNER}, "from": {"id": OWNER}, "text": text}})
        .to_string()
}

/// The status of the answer.
fn bring(port: &Server, secret: Option<&str>, body: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port.port)).unwrap();
    let header = secret.map(|secret| format!("X-Telegram-Bot-Api-Secret-Token: {secret}\r\n")).unwrap_or_default();
    let request =
        format!("POST /hook HTTP/1.1\r\nHost: bot.example\r\n{header}Content-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[test]
fn only_calls_with_the_secret_are_heard_and_each_once() {
    let (rig, port) = hooked();
    let secret = secret(&rig, 0);
    let _idle: Vec<_> = (0..40).map(|_| TcpStream::connect(("127.0.0.1", port.port)).unwrap()).collect();
    for wrong in [None, Some(""), Some(&secret[1..])] {
        assert_eq!(bring(&port, wrong, &update(1, "ping-forged")), "401");
    }
    for body in ["not json".to_owned(), update(2, "ping-a"), update(2, "ping-a")] {
        assert_eq!(bring(&port, Some(&secret), &body), "200");
    }
    rig.expect(OWNER, "pong-a");
    bring(&port, Some(&secret), &update(3, "ping-b"));
    rig.expect(OWNER, "pong-b");
    assert_eq!(rig.telegram.sent().len(), 2);
    assert!(rig.telegram.calls("getUpdates").is_empty() && !rig.log().contains(&secret));
}

#[test]
fn an_update_that_was_answered_with_200_outlasts_a_crash() {
    let (rig, port) = hooked();
    let gate = Gate::new();
    rig.model.script([Reply::text("lost").held(&gate)]);
    assert_eq!(bring(&port, Some(&secret(&rig, 0)), &update(1, "ping-a")), "200");
    gate.wait_reached();
    rig.kill();
    rig.spawn();
    rig.expect(OWNER, "pong-a");
    assert_ne!(secret(&rig, 0), secret(&rig, 1));
}

#[test]
fn a_webhook_is_watched_taken_back_and_follows_its_settings() {
    let (rig, port) = hooked();
    secret(&rig, 0);
    let info = json!({"url": URL, "pending_update_count": 2, "last_error_message": "Connection refused"});
    rig.telegram.fail("getWebhookInfo", Fault::raw(200, &json!({"ok": true, "result": info}).to_string()));
    wait_until(|| rig.log().contains("cannot reach the webhook: Connection refused"));
    rig.telegram.set_webhook("https://other.example/");
    secret(&rig, 1);

    bring(&port, Some(&secret(&rig, 1)), &update(9, "/config set telegram.webhook.url https://typo.example"));
    rig.expect(OWNER, "cut you off");

    let chosen = "a-secret-of-my-own-choice";
    reload(&rig, &format!("[telegram.webhook]\nsecret = '{chosen}'"));
    assert_eq!(secret(&rig, 2), chosen);
    assert_eq!(bring(&port, Some(chosen), &update(1, "ping-a")), "200");
    rig.expect(OWNER, "pong-a");
}
