//! Connections: TLS, reuse, address families and proxies.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;

use socket2::{Domain, Socket, Type};

use crate::support::{Api, Gate, Model, OWNER, Reply, Rig, Scheme, json, wait_until};

/// Joins `client` to a fake service until either side closes.
fn join(mut client: TcpStream, port: u16) {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
    thread::spawn(move || io::copy(&mut from, &mut to));
    thread::spawn(move || io::copy(&mut client, &mut server));
}

#[test]
fn both_apis_work_over_tls_and_connections_are_reused() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let rig = Rig::over(Scheme::Https).with_api(api).started();
        for turn in 0..5 {
            assert_eq!(rig.ask(OWNER, &format!("ping-{turn}")).text, format!("pong-{turn}."));
        }
        assert!(rig.model.server.connections() < 5);
    }
}

#[test]
fn a_certificate_from_an_unknown_authority_gets_no_key() {
    let untrusted = Model::new(Scheme::Https);
    let rig = Rig::new().with(&format!("[providers.sim]\nbase_url = '{}/v1'", untrusted.server.url)).started();
    let told = rig.ask(OWNER, "ping-1").text;
    assert!(told.contains("unknown authority") && told.contains("SSL_CERT_FILE"), "{told}");
    assert!(untrusted.requests().is_empty());
}

#[test]
fn a_long_answer_and_a_long_request_cross_tls_whole() {
    let rig = Rig::over(Scheme::Https).with("[agent]\ncontext_tokens = 1000000").started();
    let text = "é0123456789\n".repeat(20_000);
    rig.model.script([Reply::call("write", json!({"path": "long.txt", "content": text})), Reply::text("done")]);
    assert_eq!(rig.ask(OWNER, "go").text, "done");
    assert!(rig.read("long.txt") == Some(text.clone()) && rig.model.last().raw.len() > text.len());
}

#[test]
fn a_kept_connection_that_the_server_closed_costs_no_failure() {
    let rig = Rig::over(Scheme::Https).started();
    rig.ask(OWNER, "ping-1");
    rig.model.server.go_down();
    rig.model.server.come_up();
    assert_eq!(rig.ask(OWNER, "ping-2").text, "pong-2.");
    assert_eq!(rig.model.requests().len(), 2);
    assert!(!rig.log().contains("model call failed"));
}

#[test]
fn f7_a_dead_address_family_does_not_stop_the_other() {
    let Ok(live) = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)) else {
        // Not `eprintln`, which the test runner would hide.
        return writeln!(io::stderr(), "SKIPPED f7: this host has no IPv6 loopback").unwrap();
    };
    // The same port on IPv4 neither accepts nor refuses, since its queue is full.
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, live.local_addr().unwrap().port()));
    let dead = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    if dead.bind(&address.into()).is_err() {
        return f7_a_dead_address_family_does_not_stop_the_other();
    }
    dead.listen(0).unwrap();
    let _filler = TcpStream::connect(address).unwrap();
    let rig = Rig::new().with(&format!("[providers.sim]\nbase_url = 'http://localhost:{}/v1'", address.port()));
    let port = rig.model.server.port;
    thread::spawn(move || join(live.accept().unwrap().0, port));
    assert_eq!(rig.started().ask(OWNER, "ping-6").text, "pong-6.");
}

#[test]
fn a_proxy_carries_tls_that_is_checked_against_the_real_name_and_never_carries_loopback() {
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let rig = Rig::over(Scheme::Https)
        .with("[providers.sim]\nbase_url = 'https://model.test/v1'")
        .with_env("HTTPS_PROXY", &format!("http://{}", proxy.local_addr().unwrap()));
    let port = rig.model.server.port;
    let asked = thread::spawn(move || {
        let mut client = proxy.accept().unwrap().0;
        let head: Vec<_> =
            BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        join(client, port);
        head
    });
    let answer = rig.started().ask(OWNER, "ping-1").text;
    assert!(answer.contains("its certificate is for another name"), "{answer}");
    assert_eq!(asked.join().unwrap()[0], "CONNECT model.test:443 HTTP/1.1");
}

#[test]
fn f17_stop_closes_the_socket_before_and_during_an_answer() {
    let rig = Rig::over(Scheme::Https).started();
    for (index, hold) in [Reply::held, Reply::held_midway].into_iter().enumerate() {
        let gate = Gate::new();
        rig.model.script([hold(Reply::text("never whole"), &gate)]);
        rig.say(OWNER, "hello");
        gate.wait_reached();
        rig.ask(OWNER, "/stop");
        wait_until(|| rig.model.request(index).abandoned());
    }
}
