//! A subscriber in MQTT 3.1.1. Its session lasts, so the broker queues what comes while we are away, and a message is
//! acknowledged only once what it led to is stored.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use mqtt_proto::v3::{
    Connack, Connect, ConnectReturnCode, Header, Packet, PacketType, Publish, Suback, Subscribe, SubscribeReturnCode,
};
use mqtt_proto::{Pid, QoS, TopicFilter};

use super::{Fault, Hear, News, Subscription, VALUE_BYTES};
use crate::config::Mqtt;
use crate::net::{Cancel, Client, Stream};
use crate::schedule::{Reading, Trigger};
use crate::types::{UnixMs, text};

/// The time between our pings, which is also how long an answer may take.
const PING_EVERY: Duration = Duration::from_secs(45);
const KEEP_ALIVE_SECS: u16 = 60;
/// The rest of a packet is passed over. Any topic's name fits.
const PACKET_BYTES: usize = 128 << 10;

impl From<mqtt_proto::Error> for Fault {
    fn from(why: mqtt_proto::Error) -> Self {
        Self::Broken(format!("it does not keep to MQTT: {why}"))
    }
}

struct Link {
    stream: Stream,
    unread: Vec<u8>,
    /// When the broker was last asked for an answer.
    asked: Instant,
    has_answered: bool,
}

impl Link {
    fn open(client: &Client, broker: &Mqtt, queue: &str, clean_session: bool, cancel: &Cancel) -> Result<Self, Fault> {
        let stream = client.stream(&broker.host, broker.port, broker.tls, cancel)?;
        let mut link = Self { stream, unread: Vec::new(), asked: Instant::now(), has_answered: false };
        let password = broker.password.as_ref().filter(|_| broker.username.is_some());
        link.send(Packet::Connect(Connect {
            clean_session,
            username: broker.username.as_deref().map(Into::into),
            password: password.map(|it| it.expose().as_bytes().to_vec().into()),
            ..Connect::new(format!("peaclaw{queue}").into(), KEEP_ALIVE_SECS)
        }))?;
        let (header, body) = link.receive()?;
        if header.typ != PacketType::Connack {
            return Err(mqtt_proto::Error::InvalidHeader.into());
        }
        match Connack::decode(&body, &mut 0)?.code {
            ConnectReturnCode::Accepted => Ok(link),
            ConnectReturnCode::BadUserNameOrPassword | ConnectReturnCode::NotAuthorized => {
                Err(Fault::LoginRefused("mqtt.username or mqtt.password is wrong or missing".to_owned()))
            }
            code => Err(Fault::Broken(format!("it takes no connection, with the code {}", code as u8))),
        }
    }

    fn send(&self, packet: Packet) -> Result<(), Fault> {
        Ok(self.stream.write(packet.encode()?.as_ref())?)
    }

    /// Waits for more bytes, and keeps the connection alive meanwhile.
    fn read(&mut self) -> Result<(), Fault> {
        loop {
            if self.asked.elapsed() >= PING_EVERY {
                if !std::mem::take(&mut self.has_answered) {
                    return Err(Fault::Broken("it does not answer".to_owned()));
                }
                self.send(Packet::Pingreq)?;
                self.asked = Instant::now();
            }
            if self.stream.read(&mut self.unread, PING_EVERY.saturating_sub(self.asked.elapsed()))? {
                self.has_answered = true;
                return Ok(());
            }
        }
    }

    /// The next packet's header and body, as if it ended at `PACKET_BYTES`.
    fn receive(&mut self) -> Result<(Header, Vec<u8>), Fault> {
        let header = loop {
            match Header::decode(&self.unread) {
                Err(why) if why.is_eof() => self.read()?,
                header => break header?,
            }
        };
        let (mut left, mut body) = (header.remaining_len as usize, Vec::new());
        self.unread.drain(..(mqtt_proto::total_len(left)? - left).min(self.unread.len()));
        loop {
            let piece = self.unread.drain(..left.min(self.unread.len()));
            left -= piece.len();
            body.extend(piece.take(PACKET_BYTES - body.len()));
            if left == 0 {
                return Ok((Header { remaining_len: body.len() as u32, ..header }, body));
            }
            self.read()?;
        }
    }
}

/// `None` if the filter keeps it out.
pub(super) fn reading(trigger: &Trigger, message: &Publish) -> Option<Reading> {
    let whole = String::from_utf8_lossy(&message.payload);
    let data = trigger.needs_data().then(|| serde_json::from_str(&whole).ok()).flatten().unwrap_or_default();
    let topic = if *message.topic_name == *trigger.source.name() { "" } else { &*message.topic_name };
    trigger.passes(&data).then(|| Reading {
        topic: text::line(topic, 200),
        value: trigger.value(whole.trim(), &data).map(|it| text::clip(&it, VALUE_BYTES)),
        unit: String::new(),
        at: UnixMs::now(),
        is_standing: message.retain,
    })
}

pub(super) fn listen(
    client: &Client,
    broker: &Mqtt,
    Subscription { trigger, queue, .. }: &Subscription,
    cancel: &Cancel,
    hear: Hear,
) -> Result<Infallible, Fault> {
    let mut link = Link::open(client, broker, queue, false, cancel)?;
    let topics = vec![(TopicFilter::try_from(trigger.source.name())?, QoS::Level1)];
    link.send(Packet::Subscribe(Subscribe::new(Pid::default(), topics)))?;
    loop {
        let (header, body) = link.receive()?;
        match header.typ {
            PacketType::Suback if Suback::decode(&body, &mut 0, header)?.topics == [SubscribeReturnCode::Failure] => {
                return Err(Fault::Forbidden("this user may not subscribe to that topic".to_owned()));
            }
            PacketType::Suback => hear(News::Listening)?,
            PacketType::Publish => {
                let message = Publish::decode(&body, &mut 0, header)?;
                reading(trigger, &message).map_or(Ok(()), |reading| hear(News::Reading(reading)))?;
                message.qos_pid.pid().map_or(Ok(()), |id| link.send(Packet::Puback(id)))?;
            }
            _ => {}
        }
    }
}

/// Has the broker drop a session, for which it would otherwise queue messages for ever.
pub fn drop_queue(client: &Client, broker: &Mqtt, queue: &str) -> Result<(), Fault> {
    Link::open(client, broker, queue, true, &Cancel::default())?.send(Packet::Disconnect)
}
