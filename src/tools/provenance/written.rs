//! The addresses that the model has composed, and the hosts that it has sent its words to, in any conversation.
//! Either could come back to it later, in what looks like other people's text. So nothing is ever forgotten.

use serde::{Deserialize, Serialize};

use super::{Digest, defer};
use crate::net::Url;
use crate::store::{Key, Kind, Record, Store};

/// There are 256 buckets, so all of them hold a megabyte at most. A full one is taken to hold everything.
const MOST_IN_A_BUCKET: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
struct Bucket(Vec<[u8; 4]>);

impl Record for Bucket {
    const KIND: Kind = Kind::Written;
}

pub struct Written<'a>(pub &'a Store);

impl Written<'_> {
    pub fn has_address(&self, url: &Url) -> bool {
        self.lacking(Digest::of_address(url)).is_none()
    }

    pub fn add_address(&self, url: &Url) {
        self.add(Digest::of_address(url));
    }

    pub fn has_host(&self, host: &str) -> bool {
        self.lacking(Digest::of(host)).is_none()
    }

    pub fn add_host(&self, host: &str) {
        self.add(Digest::of(host));
    }

    fn add(&self, digest: Digest) {
        if let Some((key, mut bucket, mark)) = self.lacking(digest) {
            bucket.0.push(mark);
            defer(self.0, &key, &bucket);
        }
    }

    /// Its bucket and its mark, if it is surely not there.
    fn lacking(&self, Digest([place, a, b, c, d, ..]): Digest) -> Option<(Key, Bucket, [u8; 4])> {
        let (key, mark) = (Key::number(place.into()), [a, b, c, d]);
        let bucket: Bucket = self.0.get(&key).ok()?.unwrap_or_default();
        (bucket.0.len() < MOST_IN_A_BUCKET && !bucket.0.contains(&mark)).then_some((key, bucket, mark))
    }
}
