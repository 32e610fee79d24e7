//! Stand-ins for Home Assistant and an MQTT broker. tests/interop/home.py has the real ones.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use mqtt_proto::v3::{Connack, ConnectReturnCode, Packet, Publish, Suback, SubscribeReturnCode};
use mqtt_proto::{Pid, QosPid};
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use crate::support::*;

pub const ACCESS_TOKEN: &str = "a-long-lived-access-token";
pub const PASSWORD: &str = "the-brokers-password";

fn serve<T: Default + Send + 'static>(attend: fn(&Mutex<T>, TcpStream) -> Option<()>) -> (u16, Arc<Mutex<T>>) {
    let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::default()));
    let (port, shared) = (listener.local_addr().unwrap().port(), state.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let shared = shared.clone();
            std::thread::spawn(move || attend(&shared, stream));
        }
    });
    (port, state)
}

#[derive(Default)]
pub struct House {
    /// Each state that an entity has had, with its time in milliseconds.
    history: Vec<(String, String, i64)>,
    /// What each connection has subscribed to.
    subscribers: Vec<(String, WebSocket<TcpStream>)>,
    pub logins: usize,
}

pub struct HomeAssistant {
    pub url: String,
    house: Arc<Mutex<House>>,
}

fn send(socket: &mut WebSocket<TcpStream>, message: Value) -> Option<()> {
    socket.send(Message::text(message.to_string())).ok()
}

fn event(event: Value) -> Value {
    json!({"id": 1, "type": "event", "event": event})
}

fn whole(state: &str, at: i64) -> Value {
    json!({"s": state, "a": {"unit_of_measurement": "°C"}, "lc": at as f64 / 1000.0})
}

impl HomeAssistant {
    pub fn new() -> Self {
        let (port, house) = serve(Self::attend);
        Self { url: format!("http://127.0.0.1:{port}"), house }
    }

    pub fn house(&self) -> MutexGuard<'_, House> {
        self.house.lock().unwrap()
    }

    pub fn wait_for_subscribers(&self, count: usize) {
        wait_until(|| self.house().subscribers.len() == count);
    }

    pub fn set(&self, entity: &str, state: &str) {
        let mut house = self.house();
        let at = Timestamp::now().as_millisecond().max(house.history.last().map_or(0, |last| last.2 + 5));
        house.history.push((entity.to_owned(), state.to_owned(), at));
        drop(house);
        self.publish(entity, json!({"c": {entity: {"+": {"s": state, "lc": at as f64 / 1000.0}}}}));
    }

    pub fn fire(&self, kind: &str, data: Value) {
        self.publish(kind, json!({"event_type": kind, "data": data}));
    }

    fn publish(&self, subject: &str, news: Value) {
        for (_, socket) in self.house().subscribers.iter_mut().filter(|it| it.0 == subject) {
            send(socket, event(news.clone()));
        }
    }

    fn attend(house: &Mutex<House>, stream: TcpStream) -> Option<()> {
        let peer = stream.peer_addr().ok()?;
        let mut socket = tungstenite::accept(stream).ok()?;
        send(&mut socket, json!({"type": "auth_required"}));
        while let Ok(message) = socket.read() {
            let (call, mut house) = (serde_json::from_slice::<Value>(&message.into_data()), house.lock().unwrap());
            call.ok().and_then(|call| house.answer(&call, &mut socket));
        }
        house.lock().unwrap().subscribers.retain(|it| it.1.get_ref().peer_addr().is_ok_and(|other| other != peer));
        None
    }
}

impl House {
    fn answer(&mut self, call: &Value, socket: &mut WebSocket<TcpStream>) -> Option<()> {
        let result = |result| json!({"id": call["id"], "type": "result", "success": true, "result": result});
        if call["type"] == "auth" {
            self.logins += 1;
            let verdict = if call["access_token"] == ACCESS_TOKEN { "auth_ok" } else { "auth_invalid" };
            return send(socket, json!({"type": verdict}));
        }
        let subject = call["entity_ids"][0].as_str().or(call["event_type"].as_str())?;
        let mut states = self.history.iter().filter(|it| it.0 == subject);
        if call["type"] == "history/history_during_period" {
            let [from, to] = ["start_time", "end_time"]
                .map(|key| call[key].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond());
            let rows =
                states.filter(|it| from < it.2 && it.2 < to).map(|it| json!({"s": it.1, "lu": it.2 as f64 / 1e3}));
            return send(socket, result(json!({subject: rows.collect::<Vec<_>>()})));
        }
        send(socket, result(Value::Null));
        if call["type"] == "subscribe_entities" {
            let present = states.next_back().map_or(json!({}), |it| json!({subject: whole(&it.1, it.2)}));
            send(socket, event(json!({"a": present})));
        }
        let writer = WebSocket::from_raw_socket(socket.get_ref().try_clone().ok()?, Role::Server, None);
        self.subscribers.push((subject.to_owned(), writer));
        Some(())
    }
}

/// It has one session.
#[derive(Default)]
pub struct Session {
    subscriber: Option<TcpStream>,
    pub exists: bool,
    pub unacknowledged: Vec<Publish>,
    sent: u16,
}

pub struct Broker {
    pub settings: String,
    session: Arc<Mutex<Session>>,
}

fn write(mut stream: &TcpStream, packet: Packet) {
    stream.write_all(packet.encode().unwrap().as_ref()).ok();
}

impl Broker {
    pub fn new() -> Self {
        let (port, session) = serve(Self::attend);
        let settings = format!("[mqtt]\nbroker = '127.0.0.1:{port}'\nusername = 'me'\npassword = '{PASSWORD}'");
        Self { settings, session }
    }

    pub fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap()
    }

    pub fn publish(&self, topic: &str, payload: impl Into<Vec<u8>>) {
        let mut session = self.session();
        session.sent += 1;
        let id = QosPid::Level1(Pid::try_from(session.sent).unwrap());
        let message = Publish::new(id, topic.try_into().unwrap(), payload.into().into());
        session.subscriber.iter().for_each(|stream| write(stream, message.clone().into()));
        session.unacknowledged.push(message);
    }

    pub fn send_bytes(&self, bytes: &[u8]) {
        let mut stream = wait_for(|| self.session().subscriber.take());
        stream.write_all(bytes).unwrap();
        stream.shutdown(Shutdown::Write).ok();
    }

    pub fn wait_until_taken(&self) {
        wait_until(|| self.session().unacknowledged.is_empty());
    }

    fn attend(session: &Mutex<Session>, mut stream: TcpStream) -> Option<()> {
        let mut unread = Vec::new();
        loop {
            let Some(packet) = Packet::decode(&unread).unwrap() else {
                let mut byte = [0];
                stream.read_exact(&mut byte).ok()?;
                unread.extend(byte);
                continue;
            };
            unread.clear();
            let mut session = session.lock().unwrap();
            match packet {
                Packet::Connect(login) if login.password.as_deref() == Some(PASSWORD.as_bytes()) => {
                    write(&stream, Connack::new(session.exists, ConnectReturnCode::Accepted).into());
                    session.exists = !login.clean_session;
                }
                Packet::Connect(_) => write(&stream, Connack::new(false, ConnectReturnCode::NotAuthorized).into()),
                Packet::Subscribe(request) => {
                    write(&stream, Suback::new(request.pid, vec![SubscribeReturnCode::MaxLevel1]).into());
                    session.unacknowledged.iter().for_each(|message| write(&stream, message.clone().into()));
                    session.subscriber = stream.try_clone().ok();
                }
                Packet::Puback(id) => session.unacknowledged.retain(|message| message.qos_pid.pid() != Some(id)),
                _ => {}
            }
        }
    }
}
