//! `.local` names, which a static binary's C library cannot look up. A question from an ordinary port is answered
//! straight to that port (RFC 6762, section 6.7), so nothing stays open.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, TYPE};

use super::{Cancel, Cause};

const GROUP: (Ipv4Addr, u16) = (Ipv4Addr::new(224, 0, 0, 251), 5353);
/// Wi-Fi loses multicast readily, so the question is repeated.
const TRIES: usize = 5;
const WAIT: Duration = Duration::from_millis(500);

pub(super) fn look_up(host: &str, cancel: &Cancel) -> Result<Vec<Ipv4Addr>, Cause> {
    let id = getrandom::u32().unwrap_or_default() as u16;
    let question = question(id, host).ok_or(Cause::Lookup)?;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).map_err(|_| Cause::Lookup)?;
    socket.set_read_timeout(Some(WAIT)).map_err(|_| Cause::Lookup)?;
    let mut packet = [0; 1500];
    for _ in 0..TRIES {
        cancel.check()?;
        socket.send_to(&question, GROUP).map_err(|_| Cause::Lookup)?;
        let found = socket.recv(&mut packet).ok().and_then(|length| addresses(id, &packet[..length]));
        if let Some(found) = found.filter(|found| !found.is_empty()) {
            return Ok(found);
        }
    }
    Err(Cause::Lookup)
}

fn question(id: u16, host: &str) -> Option<Vec<u8>> {
    let mut packet = Packet::new_query(id);
    packet.questions.push(Question::new(Name::new(host).ok()?, TYPE::A.into(), CLASS::IN.into(), false));
    packet.build_bytes_vec().ok()
}

/// The IPv4 addresses in the answer to question `id`.
pub(super) fn addresses(id: u16, packet: &[u8]) -> Option<Vec<Ipv4Addr>> {
    let packet = Packet::parse(packet).ok().filter(|it| it.id() == id && it.has_flags(PacketFlag::RESPONSE))?;
    let address = |data: &RData| if let RData::A(record) = data { Some(Ipv4Addr::from(record.address)) } else { None };
    Some(packet.answers.iter().filter_map(|answer| address(&answer.rdata)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_answer_to_our_question_counts() {
        let mut answer = question(2, "home.local").unwrap();
        assert_eq!(addresses(2, &answer), None);
        (answer[2], answer[7]) = (0x84, 1);
        answer.extend([0xc0, 12, 0, 1, 0x80, 1, 0, 0, 0, 10, 0, 4, 192, 168, 1, 20]);
        assert_eq!(addresses(2, &answer).unwrap(), [Ipv4Addr::new(192, 168, 1, 20)]);
        assert_eq!(addresses(3, &answer), None);
        assert!((0..answer.len()).all(|length| addresses(2, &answer[..length]).is_none()));
    }
}
