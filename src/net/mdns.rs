//! `.local` names, which a static binary's C library cannot look up. A question from an ordinary port is answered
//! straight to that port (RFC 6762, section 6.7), so nothing stays open.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use super::{Cancel, Cause};

const GROUP: (Ipv4Addr, u16) = (Ipv4Addr::new(224, 0, 0, 251), 5353);
/// Wi-Fi loses multicast readily, so the question is repeated.
const TRIES: usize = 5;
const WAIT: Duration = Duration::from_millis(500);
const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];

pub(super) fn look_up(host: &str, cancel: &Cancel) -> Result<Vec<Ipv4Addr>, Cause> {
    let id = (getrandom::u32().unwrap_or_default() as u16).to_be_bytes();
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

fn question(id: [u8; 2], host: &str) -> Option<Vec<u8>> {
    let mut packet = vec![id[0], id[1], 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in host.split('.') {
        packet.push(u8::try_from(label.len()).ok().filter(|length| (1..64).contains(length))?);
        packet.extend(label.bytes());
    }
    packet.extend([0, TYPE_A[0], TYPE_A[1], 0, 1]);
    Some(packet)
}

/// The IPv4 addresses in the answer to question `id`.
pub(super) fn addresses(id: [u8; 2], packet: &[u8]) -> Option<Vec<Ipv4Addr>> {
    let (header, mut rest) = packet.split_first_chunk::<HEADER>()?;
    let count = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    if header[..2] != id || header[2] & 0x80 == 0 {
        return None;
    }
    for _ in 0..count(4) {
        rest = after_name(rest)?.get(4..)?;
    }
    let mut found = Vec::new();
    for _ in 0..count(6) {
        let (fields, after) = after_name(rest)?.split_first_chunk::<10>()?;
        let (data, after) = after.split_at_checked(u16::from_be_bytes([fields[8], fields[9]]).into())?;
        found.extend(<[u8; 4]>::try_from(data).ok().filter(|_| fields[..2] == TYPE_A).map(Ipv4Addr::from));
        rest = after;
    }
    Some(found)
}

/// A name ends at an empty label, or at a pointer to an earlier name.
fn after_name(mut bytes: &[u8]) -> Option<&[u8]> {
    loop {
        match *bytes.first()? {
            0 => return bytes.get(1..),
            0xc0.. => return bytes.get(2..),
            length => bytes = bytes.get(1 + usize::from(length)..)?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_answer_to_our_question_counts() {
        let mut answer = question([1, 2], "home.local").unwrap();
        assert_eq!(addresses([1, 2], &answer), None);
        (answer[2], answer[7]) = (0x84, 1);
        answer.extend([0xc0, 12, 0, 1, 0x80, 1, 0, 0, 0, 10, 0, 4, 192, 168, 1, 20]);
        assert_eq!(addresses([1, 2], &answer).unwrap(), [Ipv4Addr::new(192, 168, 1, 20)]);
        assert_eq!(addresses([1, 3], &answer), None);
        assert!((0..answer.len()).all(|length| addresses([1, 2], &answer[..length]).is_none()));
    }
}
