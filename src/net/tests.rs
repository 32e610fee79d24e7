//! The client against servers scripted byte by byte.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread::{self, JoinHandle},
};

use super::*;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

fn serve<T: Send + 'static>(script: impl FnOnce(TcpListener) -> T + Send + 'static) -> (String, JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (format!("http://{}", listener.local_addr().unwrap()), thread::spawn(move || script(listener)))
}

fn receive(socket: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        bytes.extend(byte);
    }
    let mut text = String::from_utf8(bytes).unwrap();
    let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
    socket.take(length).read_to_string(&mut text).unwrap();
    text
}

fn answer(listener: &TcpListener, bytes: &[u8]) -> (TcpStream, String) {
    let mut socket = listener.accept().unwrap().0;
    let request = receive(&mut socket);
    socket.write_all(bytes).unwrap();
    (socket, request)
}

fn direct() -> Client {
    Client::with_proxies(Proxies::read(&|_| None))
}

fn request(method: Method, url: &str) -> Request<'_> {
    Request { method, url, headers: &[], body: b"hello", silence: Duration::from_secs(60) }
}

fn fetch(client: &Client, request: &Request) -> Result<Vec<u8>, NetError> {
    client.send(request, &Cancel::default())?.bytes(1000)
}

#[test]
fn one_connection_carries_many_requests_and_outlives_their_cancels() {
    let (url, server) = serve(|listener| {
        let (mut socket, _) =
            answer(&listener, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n");
        let second = receive(&mut socket);
        socket.write_all(OK).unwrap();
        second
    });
    let (client, cancel) = (direct(), Cancel::default());
    assert_eq!(client.send(&request(Method::Get, &url), &cancel).unwrap().bytes(2).unwrap(), b"ok");
    cancel.cancel();
    let body = "0123456789".repeat(20_000);
    assert_eq!(fetch(&client, &Request { body: body.as_bytes(), ..request(Method::Post, &url) }).unwrap(), b"ok");
    assert!(server.join().unwrap().ends_with(&format!("\r\n\r\n{body}")));
}

#[test]
fn a_connection_closed_while_kept_costs_no_failure() {
    let (closed, wait) = mpsc::channel();
    let (url, server) = serve(move |listener| {
        drop(answer(&listener, OK));
        closed.send(()).unwrap();
        answer(&listener, OK).1
    });
    let client = direct();
    fetch(&client, &request(Method::Post, &url)).unwrap();
    wait.recv().unwrap();
    assert_eq!(fetch(&client, &request(Method::Post, &url)).unwrap(), b"ok");
    assert!(server.join().unwrap().ends_with("hello"));
}

#[test]
fn f12_a_lost_answer_repeats_a_get_and_never_a_post() {
    for method in [Method::Get, Method::Post] {
        let (url, _server) = serve(|listener| {
            receive(&mut answer(&listener, OK).0);
            answer(&listener, OK);
        });
        let client = direct();
        fetch(&client, &request(method, &url)).unwrap();
        let second = fetch(&client, &request(method, &url));
        if method == Method::Post {
            assert!(second.unwrap_err().maybe_sent());
            fetch(&client, &request(method, &url)).unwrap();
        } else {
            assert_eq!(second.unwrap(), b"ok");
        }
    }
}

#[test]
fn f31_a_refused_request_surely_never_left_and_its_path_is_not_shown() {
    let unheard = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    unheard.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let address = unheard.local_addr().unwrap().as_socket().unwrap();
    let error = fetch(&direct(), &request(Method::Post, &format!("http://{address}/botSECRET/send"))).unwrap_err();
    assert!(!error.maybe_sent());
    assert_eq!(error.to_string(), format!("cannot connect to {address}: connection refused"));
}

#[test]
fn a_cancel_closes_the_socket_and_does_not_pass_for_the_end_of_the_body() {
    let (url, server) =
        serve(|listener| answer(&listener, b"HTTP/1.1 200 OK\r\n\r\nhalf").0.read(&mut [0]).unwrap_or(0));
    let cancel = Cancel::default();
    let response = direct().send(&request(Method::Get, &url), &cancel).unwrap();
    let reading = thread::spawn(move || response.bytes(100));
    cancel.cancel();
    assert_eq!(server.join().unwrap(), 0);
    assert!(reading.join().unwrap().unwrap_err().to_string().contains("cancelled"));
}

#[test]
fn f9_silence_ends_a_request() {
    let (url, _server) = serve(|listener| answer(&listener, b"").0.read(&mut [0]));
    let error = fetch(&direct(), &Request { silence: Duration::from_millis(50), ..request(Method::Post, &url) });
    assert!(error.is_err_and(|error| error.maybe_sent() && error.to_string().contains("sent nothing")));
}

#[test]
fn a_bad_answer_is_an_error() {
    let endless_head = format!("HTTP/1.1 200 OK\r\nX: {}", "x".repeat(21 * 1024));
    let long_body = format!("HTTP/1.1 200 OK\r\nContent-Length: 1001\r\n\r\n{}", "x".repeat(1001));
    for (bytes, words) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort".to_owned(), "closed the connection"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n".to_owned(), "closed the connection"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n5".to_owned(), "closed the connection"),
        ("SSH-2.0-OpenSSH\r\n".to_owned(), "valid HTTP"),
        (endless_head, "valid HTTP"),
        (long_body, "longer than 1000 bytes"),
    ] {
        let (url, _server) = serve(move |listener| drop(answer(&listener, bytes.as_bytes())));
        let error = fetch(&direct(), &request(Method::Get, &url)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn early_hints_are_skipped_and_a_redirect_is_not_followed() {
    let bytes = b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 307 Moved\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n";
    let (url, _server) = serve(|listener| answer(&listener, bytes));
    let response = direct().send(&request(Method::Post, &url), &Cancel::default()).unwrap();
    assert_eq!((response.status, response.header("location")), (307, Some("/other")));
}

#[test]
fn a_proxy_forwards_plain_requests_and_is_asked_to_tunnel_secure_ones() {
    let (url, proxy) = serve(|listener| [answer(&listener, OK).1, answer(&listener, b"HTTP/1.1 403 No\r\n\r\n").1]);
    let url = url.replace("//", "//me:p%40ss@");
    let client = Client::with_proxies(Proxies::read(&|name| (name == "ALL_PROXY").then(|| url.clone())));
    assert_eq!(fetch(&client, &request(Method::Get, "http://model.test/v1?a=b")).unwrap(), b"ok");
    let error = fetch(&client, &request(Method::Get, "https://model.test/secret")).unwrap_err();
    assert_eq!(error.to_string(), "cannot reach model.test through the proxy: it answered 403");
    let [plain, secure] = proxy.join().unwrap();
    assert!(plain.starts_with("GET http://model.test:80/v1?a=b HTTP/1.1\r\n"), "{plain}");
    assert!(secure.starts_with("CONNECT model.test:443 HTTP/1.1\r\n"), "{secure}");
    assert!(plain.contains("Basic bWU6cEBzcw==") && secure.contains("Basic bWU6cEBzcw=="));
}
