//! WebSocket frames, for either end, after the handshake. No extensions, and no I/O.

pub const TEXT: u8 = 1;
pub const CLOSE: u8 = 8;
pub const PING: u8 = 9;
const PONG: u8 = 10;
const LAST: u8 = 0x80;
const MASKED: u8 = 0x80;

#[derive(Default)]
pub struct Frames {
    pub is_client: bool,
    pub unsent: Vec<u8>,
    pub unread: Vec<u8>,
    /// How much of `unread` has been dealt with.
    taken: usize,
    /// The fragments so far.
    message: Vec<u8>,
}

pub enum Received {
    Message(Vec<u8>),
    /// More must be read first.
    Nothing,
    Closed(Option<u16>),
    TooLong,
}

impl Frames {
    /// Takes the next message from what has been read, and queues the answers to pings.
    pub fn next(&mut self, longest: usize) -> Received {
        while let Some((first, length, mask, rest)) = head(&self.unread[self.taken..]) {
            // By the length that it declares, so that it need not arrive first.
            if length > longest.saturating_sub(self.message.len()) as u64 {
                return Received::TooLong;
            }
            let Some((payload, rest)) = rest.split_at_checked(length as usize) else { break };
            let payload = with_mask(payload, mask);
            self.taken = self.unread.len() - rest.len();
            // Copying the rest after every frame would take quadratic time.
            if self.taken >= rest.len() {
                (self.unread, self.taken) = (rest.to_vec(), 0);
            }
            match first & 0x0f {
                CLOSE => return Received::Closed(payload.first_chunk().copied().map(u16::from_be_bytes)),
                PING => self.queue(PONG, &payload),
                PONG => {}
                _ if first & LAST == 0 => self.message.extend(payload),
                _ if self.message.is_empty() => return Received::Message(payload),
                _ => return Received::Message([std::mem::take(&mut self.message), payload].concat()),
            }
        }
        Received::Nothing
    }

    pub fn queue(&mut self, opcode: u8, payload: &[u8]) {
        let masked = if self.is_client { MASKED } else { 0 };
        self.unsent.push(LAST | opcode);
        match u16::try_from(payload.len()) {
            Ok(length @ ..126) => self.unsent.push(masked | length as u8),
            Ok(length) => self.unsent.extend([masked | 126].into_iter().chain(length.to_be_bytes())),
            Err(_) => self.unsent.extend([masked | 127].into_iter().chain((payload.len() as u64).to_be_bytes())),
        }
        if self.is_client {
            let mask = getrandom::u32().unwrap_or_default().to_be_bytes();
            self.unsent.extend(mask.into_iter().chain(with_mask(payload, mask)));
        } else {
            self.unsent.extend(payload);
        }
    }
}

fn with_mask(payload: &[u8], mask: [u8; 4]) -> Vec<u8> {
    payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

/// A frame's first byte, length and mask, and what follows them.
fn head(bytes: &[u8]) -> Option<(u8, u64, [u8; 4], &[u8])> {
    let ([first, second], rest) = bytes.split_first_chunk()?;
    let (length, rest) = match second & !MASKED {
        126 => rest.split_first_chunk().map(|(length, rest)| (u16::from_be_bytes(*length).into(), rest))?,
        127 => rest.split_first_chunk().map(|(length, rest)| (u64::from_be_bytes(*length), rest))?,
        length => (u64::from(length), rest),
    };
    let (mask, rest) = if second & MASKED == 0 { (&[0; 4], rest) } else { rest.split_first_chunk()? };
    Some((*first, length, *mask, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_too_long_is_refused_before_it_arrives() {
        let mut frames = Frames { unread: b"\x01\x01a\x80\x0a".to_vec(), ..Frames::default() };
        assert!(matches!(frames.next(11), Received::Nothing) && matches!(frames.next(10), Received::TooLong));
    }
}
