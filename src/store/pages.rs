//! The store's file, read without redb, which refuses a damaged one whole. The layout is that of redb's `design.md`.
//!
//! Pages form trees, and a link to one carries its checksum. Nothing here trusts a number that it reads.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use twox_hash::XxHash3_128;

use super::record::TABLES;
use crate::host::systemd;

const PAGE: usize = 4096;
const LARGEST_PAGE: usize = 64 << 20;
const DEEPEST: u8 = 16;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;

pub(super) type Row<'a> = (&'a [u8], &'a [u8]);

/// The keys of a table that are above `after`, up to `until`.
#[derive(Clone)]
pub(super) struct Span {
    pub table: &'static str,
    after: Vec<u8>,
    until: Option<Vec<u8>>,
}

impl Span {
    pub fn whole(table: &'static str) -> Self {
        Self { table, after: Vec::new(), until: None }
    }

    pub fn holds(&self, key: &[u8]) -> bool {
        *key > *self.after && self.until.as_deref().is_none_or(|until| key <= until)
    }

    pub fn may_hold_kind(&self, kind: u8) -> bool {
        self.after.first() <= Some(&kind) && self.until.as_ref().is_none_or(|until| Some(&kind) <= until.first())
    }
}

pub(super) enum Found<'a> {
    /// It is `intact` if it has the checksum that its link gives.
    Leaf { span: &'a Span, rows: &'a [Row<'a>], intact: bool },
    /// A page on the way to these keys is damaged, and its links are followed all the same.
    Doubt(&'a Span),
    /// No link leads to these keys any more.
    Hole(&'a Span),
}

type Visitor<'a> = &'a mut dyn FnMut(Found) -> io::Result<()>;

#[derive(Clone, Copy)]
pub(super) struct Link {
    number: u64,
    checksum: u128,
    /// Whether it was read from an intact page.
    is_sure: bool,
}

impl Link {
    fn read(bytes: &[u8], number: usize, checksum: usize, is_sure: bool) -> Option<Self> {
        let (number, checksum) = (u64::from_le_bytes(at(bytes, number)?), u128::from_le_bytes(at(bytes, checksum)?));
        Some(Self { number, checksum, is_sure })
    }

    /// Half of the checksum is proof enough, so one changed byte in the link loses nothing.
    fn fits(&self, page: &Page) -> bool {
        let difference = self.checksum ^ page.checksum;
        difference as u64 == 0 || difference >> 64 == 0
    }
}

pub(super) struct Pages {
    file: File,
    length: u64,
    /// Where each page is, by its checksum. It is made when a link first misleads.
    places: Option<BTreeMap<u128, u64>>,
}

impl Pages {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { length: file.metadata()?.len(), file, places: None })
    }

    /// The last two commits, newest first.
    pub fn commits(&self) -> io::Result<Vec<Link>> {
        let header = self.bytes(0, PAGE)?.unwrap_or_default();
        let commit = |start: usize| {
            let slot = header.get(start..start + 128)?;
            let is_sure = at(slot, 112) == Some(XxHash3_128::oneshot(&slot[..112]).to_le_bytes());
            Some((u64::from_le_bytes(at(slot, 104)?), Link::read(slot, 8, 16, is_sure)?))
        };
        let mut commits: Vec<_> = [64, 192].into_iter().filter_map(commit).collect();
        commits.sort_by_key(|(number, _)| std::cmp::Reverse(*number));
        Ok(commits.into_iter().map(|(_, link)| link).collect())
    }

    /// Goes through those of the `tables` that a commit has.
    pub fn walk(&mut self, commit: Option<Link>, tables: &[&'static str], visit: Visitor) -> io::Result<()> {
        let list = commit.map(|link| self.follow(link)).transpose()?.flatten();
        let is_sure = list.as_ref().is_some_and(|(_, intact)| *intact);
        let entries = list.as_ref().map(|(page, _)| page.rows()).unwrap_or_default();
        for span in tables.iter().copied().map(Span::whole) {
            let entry = entries.iter().find(|(name, _)| *name == span.table.as_bytes());
            let root = entry.and_then(|(_, entry)| Link::read(entry, 10, 18, is_sure));
            if !is_sure {
                visit(Found::Doubt(&span))?;
            }
            // An empty table has no root.
            match root {
                Some(root) if root.checksum != 0 => self.descend(root, &span, 0, visit)?,
                None if !is_sure => visit(Found::Hole(&span))?,
                _ => {}
            }
        }
        Ok(())
    }

    /// The commit to salvage. A power cut leaves holes in the newest, which then was never reported as stored.
    pub fn best_commit(&mut self) -> io::Result<Option<Link>> {
        let mut best = None;
        for commit in self.commits()? {
            let mut flaws = (self.follow(commit)?.is_none(), 0);
            self.walk(Some(commit), &TABLES, &mut |found| {
                flaws.1 += usize::from(matches!(found, Found::Hole(_)));
                Ok(())
            })?;
            if best.is_none_or(|(fewest, _)| flaws < fewest) {
                best = Some((flaws, commit));
            }
        }
        Ok(best.map(|(_, commit)| commit))
    }

    /// The rows of all that looks like a leaf, whether in use or left over from an earlier commit.
    pub fn every_row(&self, visit: &mut dyn FnMut(Row) -> io::Result<()>) -> io::Result<()> {
        for place in (0..self.length).step_by(PAGE) {
            self.page(place)?.map_or(Ok(()), |page| page.rows().into_iter().try_for_each(&mut *visit))?;
        }
        Ok(())
    }

    fn descend(&mut self, link: Link, span: &Span, depth: u8, visit: Visitor) -> io::Result<()> {
        let Some((page, intact)) = self.follow(link)?.filter(|_| depth < DEEPEST) else {
            return visit(Found::Hole(span));
        };
        if page.bytes[0] == LEAF {
            return visit(Found::Leaf { span, rows: &page.rows(), intact });
        }
        if !intact {
            visit(Found::Doubt(span))?;
        }
        let (keys, children) = (page.fields(), page.ends.len() + 1);
        for child in 0..children {
            let key = |index: Option<usize>| keys.get(index.filter(|_| intact)?).map(|key| key.to_vec());
            let after = key(child.checked_sub(1)).unwrap_or_else(|| span.after.clone());
            let part = Span { table: span.table, after, until: key(Some(child)).or_else(|| span.until.clone()) };
            if let Some(link) = Link::read(&page.bytes, 8 + 16 * children + 8 * child, 8 + 16 * child, intact) {
                self.descend(link, &part, depth + 1, visit)?;
            }
        }
        Ok(())
    }

    /// The page, and whether it is intact.
    fn follow(&mut self, link: Link) -> io::Result<Option<(Page, bool)>> {
        // A file of over 4 GB has more regions than this first one. Their pages are found by checksum.
        let order = link.number >> 59;
        let named = self.page((1 + ((link.number & (0xf_ffff >> order)) << order)) * PAGE as u64)?;
        if named.as_ref().is_some_and(|page| link.fits(page)) {
            return Ok(named.map(|page| (page, true)));
        }
        Ok(match self.place_of(link.checksum)? {
            Some(place) => self.page(place)?.map(|page| (page, true)),
            None => named.filter(|_| link.is_sure).map(|page| (page, false)),
        })
    }

    fn place_of(&mut self, checksum: u128) -> io::Result<Option<u64>> {
        if self.places.is_none() {
            let mut places = BTreeMap::new();
            for place in (0..self.length).step_by(PAGE) {
                places.extend(self.page(place)?.map(|page| (page.checksum, place)));
            }
            self.places = Some(places);
        }
        Ok(self.places.as_ref().and_then(|places| places.get(&checksum).copied()))
    }

    fn page(&self, place: u64) -> io::Result<Option<Page>> {
        if place.is_multiple_of(1 << 20) {
            systemd::still_working();
        }
        let Some(mut bytes) = self.bytes(place, PAGE)? else { return Ok(None) };
        let count = usize::from(u16::from_le_bytes([bytes[2], bytes[3]]));
        let (first, fields) = match bytes[0] {
            LEAF => (4, 2 * count),
            BRANCH => (8 + 24 * (count + 1), count),
            _ => return Ok(None),
        };
        let start = first + 4 * fields;
        let Some(ends) = bytes.get(first..start) else { return Ok(None) };
        let ends: Vec<_> = ends.as_chunks().0.iter().map(|end| u32::from_le_bytes(*end) as usize).collect();
        let Some(&end) = ends.last() else { return Ok(None) };
        if (PAGE + 1..=LARGEST_PAGE).contains(&end) {
            bytes = self.bytes(place, end)?.unwrap_or(bytes);
        }
        let checksum = XxHash3_128::oneshot(bytes.get(..end).unwrap_or_default());
        Ok(Some(Page { bytes, start, ends, checksum }))
    }

    /// `None` beyond the end of the file.
    fn bytes(&self, place: u64, length: usize) -> io::Result<Option<Vec<u8>>> {
        if place + length as u64 > self.length {
            return Ok(None);
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, place).map(|()| Some(bytes))
    }
}

/// A branch's fields are its keys. A leaf's are its keys and then its values.
struct Page {
    bytes: Vec<u8>,
    /// Of the first field. Each other begins at the end of the one before.
    start: usize,
    ends: Vec<usize>,
    checksum: u128,
}

impl Page {
    /// One whose bounds are damaged is empty.
    fn fields(&self) -> Vec<&[u8]> {
        let starts = [self.start].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, end)| self.bytes.get(start..*end).unwrap_or_default()).collect()
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let mut keys = if self.bytes[0] == LEAF { self.fields() } else { Vec::new() };
        let values = keys.split_off(keys.len() / 2);
        keys.into_iter().zip(values).collect()
    }
}

fn at<const N: usize>(bytes: &[u8], start: usize) -> Option<[u8; N]> {
    bytes.get(start..)?.first_chunk().copied()
}
