//! The TCP port: who gets in, its limits, and health.

mod devices;
mod hooks;
mod openai;
mod page;
mod socket;
mod speaker;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

const KEY: &str = "the-owners-token-for-the-port";
const BEARER: &str = "Authorization: Bearer the-owners-token-for-the-port";

/// A gateway with its port open.
struct Open {
    rig: Rig,
    /// Holds the number, since a free one could be taken meanwhile.
    held: Server,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

impl Open {
    fn new(settings: &str) -> Self {
        let held = Server::new(Scheme::Http, |_| {});
        held.go_down();
        let gateway = format!("[gateway]\nlisten = '127.0.0.1:{}'\ntoken = '{KEY}'", held.port);
        let open = Self { rig: Rig::new().with(&gateway).with(settings).started(), held };
        open.wait_opened(1);
        open
    }

    fn wait_opened(&self, times: usize) {
        wait_until(|| self.rig.log().matches("the port is open").count() >= times);
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.held.port)).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        stream
    }

    fn request(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        exchange(self.connect(), line, headers, body)
    }

    fn post(&self, path: &str, body: Value) -> Answer {
        self.request(&format!("POST {path}"), &[BEARER], &body.to_string())
    }

    fn status(&self, headers: &[&str]) -> u16 {
        self.request("GET /v1/models", headers, "").status
    }
}

/// In HTTP/1.0, whose answer is not chunked.
fn exchange(mut stream: impl Read + Write, line: &str, headers: &[&str], body: &str) -> Answer {
    let mut head: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    for (name, usual) in [("Host", "localhost".to_owned()), ("Content-Length", body.len().to_string())] {
        if !headers.iter().any(|header| header.starts_with(name)) {
            head += &format!("{name}: {usual}\r\n");
        }
    }
    stream.write_all(format!("{line} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
    let mut answer = Vec::new();
    // A refusal may be followed by a reset.
    let _ = stream.read_to_end(&mut answer);
    let answer = String::from_utf8(answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    Answer { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}

#[test]
fn f28_loopback_another_site_and_a_strange_name_open_nothing() {
    let open = Open::new("[gateway]\nhosts = 'pi.example'\norigins = 'https://home.example'");
    for (headers, status) in [
        (&[][..], 401),
        (&["Authorization: Bearer wrong"], 401),
        (&[BEARER], 200),
        (&[BEARER, "Origin: http://localhost"], 200),
        (&[BEARER, "Origin: https://home.example"], 200),
        (&[BEARER, "Origin: http://localhost:1"], 403),
        (&[BEARER, "Origin: null"], 403),
        (&[BEARER, "Origin: http://é.example"], 403),
        (&[BEARER, "Host: pi.example:443"], 200),
        (&[BEARER, "Host: other.example", "Origin: http://other.example"], 403),
    ] {
        assert_eq!(open.status(headers), status, "{headers:?}");
    }
    assert_eq!(open.request(&format!("GET /v1/models?token={KEY}"), &[], "").status, 401);
    let page = open.request("GET /", &[], "");
    assert!(page.body.contains("<title>peaclaw") && page.head.contains("default-src 'none'"), "{page:?}");
    let bytes =
        ["", "page.js", "page.css", "icon.svg"].map(|name| open.request(&format!("GET /{name}"), &[], "").body.len());
    assert!(bytes.iter().sum::<usize>() < 60_000 && bytes.iter().all(|bytes| *bytes > 200));
}

#[test]
fn guessing_locks_out_the_guesser_alone() {
    let open = Open::new("[gateway]\ntrusted_proxies = '127.0.0.1'");
    for n in 0..10 {
        assert_eq!(
            open.status(&["Authorization: Bearer guess", &format!("X-Forwarded-For: 192.0.2.{n}, 192.0.2.99")]),
            401
        );
    }
    assert_eq!(open.status(&[BEARER, "X-Forwarded-For: 192.0.2.99"]), 429);
    assert_eq!(open.status(&[BEARER, "X-Forwarded-For: 192.0.2.1"]), 200);
}

#[test]
fn each_way_of_authenticating_takes_effect_on_a_reload() {
    let open = Open::new("[gateway]\nauth = 'password'\npassword = 'correct horse battery'");
    assert_eq!([open.status(&[BEARER]), open.status(&["Authorization: Bearer correct horse battery"])], [401, 200]);

    reload(&open.rig, "[gateway]\nauth = 'trusted-proxy'\ntrusted_proxies = '127.0.0.1'\nusers = 'anna'");
    open.wait_opened(2);
    let (anna, bob) = ("X-Forwarded-User: anna", "X-Forwarded-User: bob");
    let tries = [&[BEARER, anna][..], &[anna], &[BEARER], &[BEARER, bob], &[BEARER, anna, bob]];
    assert_eq!(tries.map(|headers| open.status(headers)), [200, 401, 401, 401, 401]);
    reload(&open.rig, "[gateway]\ntrusted_proxies = '192.0.2.1'");
    open.wait_opened(3);
    assert_eq!(open.status(&[BEARER, anna]), 401);

    reload(&open.rig, "[gateway]\nauth = 'none'");
    open.wait_opened(4);
    let tries = [&[][..], &["X-Forwarded-For: 192.0.2.1"], &["Origin: https://other.example"]];
    assert_eq!(tries.map(|headers| open.status(headers)), [200, 401, 403]);
}

#[test]
fn settings_that_would_leave_it_open_are_refused() {
    for (settings, complaint) in [
        ("listen = '127.0.0.1:1'", "this key is needed"),
        ("listen = '0.0.0.0:1'\nauth = 'none'", "needs a loopback address"),
        ("auth = 'trusted-proxy'\ntrusted_proxies = '::1'\nusers = 'anna'", "could pass for a proxy"),
        ("token = 'the-same-token-twice'\nhooks.token = 'the-same-token-twice'", "a token of their own"),
    ] {
        let output = Rig::new().with(&format!("[gateway]\n{settings}")).cli(&["config", "check"]);
        assert!(output.code == Some(78) && output.stderr.contains(complaint), "{output:?}");
    }
}

#[test]
fn large_broken_and_idle_requests_keep_nobody_out() {
    let open = Open::new("");
    let mut idle: Vec<_> = (0..80).map(|_| open.connect()).collect();
    assert_eq!(open.status(&[BEARER]), 200);
    assert_eq!(open.status(&[&format!("X-Long: {}", "a".repeat(40_000))]), 431);
    assert_eq!(open.request("POST /v1/responses", &[BEARER, "Content-Length: 9000000"], "").status, 413);
    for body in ["", "[]", "{", r#"{"messages": 7}"#, r#"{"messages": [7, {"content": [null]}]}"#] {
        assert_eq!(open.request("POST /v1/chat/completions", &[BEARER], body).status, 400, "{body}");
    }
    idle.pop().unwrap().read_to_end(&mut Vec::new()).expect("a silent client is dropped");
}

#[test]
fn ready_means_that_telegram_is_heard() {
    let open = Open::new("[telegram]\npoll_timeout = '1s'");
    let ready = |headers: &[&str]| open.request("GET /readyz", headers, "");
    wait_until(|| ready(&[]).status == 200);
    open.rig.telegram.server.go_down();
    wait_until(|| ready(&[]).status == 503);
    assert_eq!(ready(&[]).json(), json!({"ready": false}));
    assert_eq!(ready(&[BEARER]).json()["failing"], json!(["telegram"]));
    assert_eq!(open.request("GET /healthz", &[], "").json()["ok"], true);
}

#[test]
fn a_port_that_is_taken_is_reported_and_opened_later() {
    let held = Server::new(Scheme::Http, |_| {});
    let rig = Rig::new().with(&format!("[gateway]\nlisten = '127.0.0.1:{}'\ntoken = '{KEY}'", held.port)).started();
    rig.expect(OWNER, "I cannot open the port");
    held.go_down();
    Open { rig, held }.wait_opened(1);
}

#[test]
fn it_serves_tls() {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    let open = Open::new("");
    let pem = |label: &str, der: &[u8]| {
        let path = open.rig.path(label);
        let text = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der));
        std::fs::write(&path, text).unwrap();
        path
    };
    let cert = pem("CERTIFICATE", include_bytes!("../support/tls/loopback.der"));
    let key = pem("PRIVATE KEY", include_bytes!("../support/tls/loopback-key.der"));
    reload(&open.rig, &format!("[gateway.tls]\ncert = {cert:?}\nkey = {key:?}"));
    open.wait_opened(2);

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(TEST_ROOT.as_bytes()).unwrap()).unwrap();
    #[expect(deprecated, reason = "ring is the provider that the program itself uses")]
    let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config =
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let client = rustls::ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    assert_eq!(exchange(rustls::StreamOwned::new(client, open.connect()), "GET /v1/models", &[BEARER], "").status, 200);
}
