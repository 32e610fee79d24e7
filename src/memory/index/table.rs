//! A sorted file of records, written once. Every byte is read through a pointer that holds its checksum.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::memory::disk::{damaged, decode, encode, hash};

const BLOCK_BYTES: usize = 4096;
const BLOCKS_A_PAGE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Key {
    /// By the hash of its name. The value is a `Document`, or empty if that is gone.
    Document(u64),
    /// The value is the hash of the name of the chunk's document.
    Chunk(u32),
    Vector(u32),
    /// The value is a run of the term's postings, from this chunk on.
    Term(u64, u32),
}

#[derive(Clone, Serialize, Deserialize)]
struct Pointer {
    last: Key,
    offset: u64,
    length: u32,
    checksum: u64,
}

/// The way into a table. Its pages point to blocks, which hold the records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Root {
    pub number: u64,
    pub bytes: u64,
    pages: Vec<Pointer>,
}

pub struct Table {
    pub root: Root,
    pub file: File,
    pub damaged: Cell<bool>,
}

impl Table {
    pub fn open(folder: &Path, root: Root) -> io::Result<Self> {
        Ok(Self { file: File::open(folder.join(root.number.to_string()))?, root, damaged: Cell::new(false) })
    }

    fn read(&self, pointer: &Pointer, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize(pointer.length as usize, 0);
        if self.file.read_exact_at(bytes, pointer.offset).is_err() || hash(bytes) != pointer.checksum {
            self.damaged.set(true);
            return Err(damaged());
        }
        Ok(())
    }
}

pub struct Writer {
    file: BufWriter<File>,
    root: Root,
    page: Vec<Pointer>,
    block: Vec<u8>,
    last: Key,
}

impl Writer {
    pub fn new(file: File, number: u64) -> Self {
        let root = Root { number, ..Root::default() };
        Self { file: BufWriter::new(file), root, page: Vec::new(), block: Vec::new(), last: Key::Document(0) }
    }

    /// Keys must rise.
    pub fn put(&mut self, key: Key, value: &[u8]) -> io::Result<()> {
        encode(&(key, value.len()), &mut self.block)?;
        self.block.extend_from_slice(value);
        self.last = key;
        if self.block.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        if self.page.len() >= BLOCKS_A_PAGE {
            self.end_page()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Table> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        if !self.page.is_empty() {
            self.end_page()?;
        }
        Ok(Table { root: self.root, file: self.file.into_inner()?, damaged: Cell::new(false) })
    }

    fn end_block(&mut self) -> io::Result<()> {
        let pointer = self.write_block()?;
        self.page.push(pointer);
        Ok(())
    }

    fn end_page(&mut self) -> io::Result<()> {
        encode(&std::mem::take(&mut self.page), &mut self.block)?;
        let pointer = self.write_block()?;
        self.root.pages.push(pointer);
        Ok(())
    }

    fn write_block(&mut self) -> io::Result<Pointer> {
        let length = u32::try_from(self.block.len()).map_err(|_| damaged())?;
        let pointer = Pointer { last: self.last, offset: self.root.bytes, length, checksum: hash(&self.block) };
        self.file.write_all(&self.block)?;
        self.root.bytes += u64::from(length);
        self.block.clear();
        Ok(pointer)
    }
}

/// A place in one table.
struct Cursor<'a> {
    table: &'a Table,
    pages: std::slice::Iter<'a, Pointer>,
    blocks: std::vec::IntoIter<Pointer>,
    block: Vec<u8>,
    key: Key,
    value: Range<usize>,
}

impl Cursor<'_> {
    /// Moves to the next record within `keys`. False if there is none.
    fn advance(&mut self, keys: &RangeInclusive<Key>) -> io::Result<bool> {
        let reaches = |pointer: &Pointer| pointer.last >= *keys.start();
        loop {
            if let Some(rest @ [_, ..]) = self.block.get(self.value.end..) {
                let ((key, length), rest): ((Key, usize), _) = decode(rest)?;
                let start = self.block.len() - rest.len();
                (self.key, self.value) = (key, start..start + length.min(rest.len()));
                if key >= *keys.start() {
                    return Ok(key <= *keys.end());
                }
            } else if let Some(block) = self.blocks.find(reaches) {
                self.table.read(&block, &mut self.block)?;
                self.value = 0..0;
            } else if let Some(page) = self.pages.find(|page| reaches(page)) {
                self.table.read(page, &mut self.block)?;
                self.blocks = decode::<Vec<Pointer>>(&self.block)?.0.into_iter();
                self.block.clear();
            } else {
                return Ok(false);
            }
        }
    }
}

/// The records of several tables as one sorted run. Of equal keys, the one in the later table counts.
pub struct Scan<'a> {
    cursors: Vec<Cursor<'a>>,
    keys: RangeInclusive<Key>,
    current: Key,
}

impl<'a> Scan<'a> {
    pub fn new(tables: &'a [Table], keys: RangeInclusive<Key>) -> Self {
        let current = *keys.start();
        let cursor = |table: &'a Table| Cursor {
            table,
            pages: table.root.pages.iter(),
            blocks: Vec::new().into_iter(),
            block: Vec::new(),
            key: current,
            value: 0..0,
        };
        Self { cursors: tables.iter().rev().map(cursor).collect(), keys, current }
    }

    pub fn next(&mut self) -> io::Result<Option<(Key, &[u8])>> {
        for at in (0..self.cursors.len()).rev() {
            if self.cursors[at].key == self.current && !self.cursors[at].advance(&self.keys)? {
                self.cursors.remove(at);
            }
        }
        let Some(least) = self.cursors.iter().min_by_key(|cursor| cursor.key) else { return Ok(None) };
        self.current = least.key;
        Ok(Some((least.key, &least.block[least.value.clone()])))
    }
}
