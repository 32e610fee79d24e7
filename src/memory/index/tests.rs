use std::collections::BTreeMap;
use std::io::Cursor;
use std::time::{Duration, Instant};

use super::*;
use crate::memory::collection::{Collection, Opened};
use crate::memory::{chunks, words};

#[derive(Default)]
struct Texts(BTreeMap<String, String>);

impl Collection for Texts {
    fn label(&self) -> &str {
        "texts"
    }

    fn list(&self, visit: &mut dyn FnMut(&str, u64) -> io::Result<()>) -> io::Result<()> {
        self.0.iter().try_for_each(|(name, text)| visit(name, hash(text.as_bytes())))
    }

    fn holds(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn open(&self, name: &str) -> io::Result<Opened> {
        Ok(Opened::whole(Box::new(Cursor::new(self.0[name].clone())), Day::default()))
    }

    fn title<'a>(&self, _: &'a str) -> &'a str {
        ""
    }
}

fn update(folder: &Path, texts: &Texts) -> Index {
    let mut index = Index::open(folder).unwrap();
    index.update(texts, Instant::now() + Duration::from_secs(3600)).unwrap();
    index.commit().unwrap();
    index
}

fn section(random: &mut fastrand::Rng) -> String {
    let words: Vec<String> =
        (0..random.usize(1..60)).map(|_| format!("w{}", random.u32(..40) * random.u32(..40))).collect();
    format!("##\n{}\n", words.join(" "))
}

/// Each place where the term occurs: document, line and count.
type Places = Vec<(String, u32, u8)>;

fn indexed(index: &Index, term: u64) -> io::Result<Places> {
    let mut places = Vec::new();
    for table in 0..index.table_count() {
        let mut postings = index.postings(table, term);
        while let Some(posting) = postings.next()? {
            let document = index.document_of(posting.chunk)?;
            let passage = document.passages.iter().find(|passage| passage.chunk == posting.chunk).unwrap();
            places.push((document.name.clone(), passage.line, posting.count));
        }
    }
    places.sort();
    Ok(places)
}

fn counted(texts: &Texts, word: &str) -> Places {
    let mut places = Vec::new();
    for (name, text) in &texts.0 {
        let mut chunker = chunks::Chunker::new(text.as_bytes());
        while let Some(chunk) = chunker.next().unwrap() {
            let count = chunk.bytes.split(u8::is_ascii_whitespace).filter(|other| *other == word.as_bytes()).count();
            places.extend((count > 0).then(|| (name.clone(), chunk.line, count as u8)));
        }
    }
    places
}

#[test]
fn after_any_edits_the_index_agrees_with_the_texts() {
    for seed in 0..3 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let mut texts = Texts::default();
        for step in 0..70 {
            let name = format!("note{}", random.u8(..6));
            let mut sections: Vec<String> =
                texts.0.remove(&name).unwrap_or_default().split("##").skip(1).map(|rest| format!("##{rest}")).collect();
            match random.u8(..8) {
                0 => sections.clear(),
                1 => random.shuffle(&mut sections),
                2 => sections.retain(|_| random.bool()),
                3 => sections.extend(sections.first().cloned()),
                _ => (0..random.u8(1..9))
                    .for_each(|_| sections.insert(random.usize(..=sections.len()), section(&mut random))),
            }
            if !sections.is_empty() {
                texts.0.insert(name, sections.concat());
            }
            drop(update(folder.path(), &texts));

            let index = Index::open(folder.path()).unwrap();
            let sections: usize = texts.0.values().map(|text| text.matches("##").count()).sum();
            let length: usize = texts.0.values().map(|text| text.matches('w').count()).sum();
            assert_eq!((index.chunks() as usize, index.length() as usize), (sections, length), "seed {seed}, {step}");
            for word in ["w0", "w12", "w361"] {
                assert_eq!(indexed(&index, words::question(word)[0]).unwrap(), counted(&texts, word), "seed {seed}");
            }
            assert!(
                index.table_count() < 16 && fs::read_dir(folder.path()).unwrap().count() <= index.table_count() + 1
            );
        }
    }
}

fn large() -> Texts {
    let mut random = fastrand::Rng::with_seed(7);
    Texts((0..3).map(|name| (name.to_string(), (0..1000).map(|_| section(&mut random)).collect())).collect())
}

#[test]
fn an_edit_adds_little_and_no_edit_adds_nothing() {
    let (folder, mut texts) = (tempfile::tempdir().unwrap(), large());
    let first = update(folder.path(), &texts);
    assert!(first.state.tables_made > 1, "the batch never filled");
    assert_eq!(indexed(&first, words::question("w361")[0]).unwrap(), counted(&texts, "w361"));
    assert_eq!(update(folder.path(), &texts).state.tables_made, first.state.tables_made);

    texts.0.get_mut("1").unwrap().insert_str(0, "# New\nfirst lines\n");
    let second = update(folder.path(), &texts);
    assert_eq!(second.state.tables_made, first.state.tables_made + 1);
    assert_eq!((second.chunks(), second.state.removed), (first.chunks() + 1, 0));

    assert_eq!(update(folder.path(), &Texts::default()).bytes(), 0);
}

#[test]
fn an_update_that_runs_out_of_time_goes_on_next_time() {
    let (folder, texts) = (tempfile::tempdir().unwrap(), large());
    for waiting in [2, 1, 0] {
        let mut index = Index::open(folder.path()).unwrap();
        assert_eq!(index.update(&texts, Instant::now()).unwrap().waiting, waiting);
        index.commit().unwrap();
        assert_eq!(index.chunks(), 1000 * (3 - waiting));
    }
}

#[test]
fn a_changed_byte_is_noticed_or_harmless() {
    let mut random = fastrand::Rng::with_seed(3);
    let texts = Texts([("note".to_owned(), (0..40).map(|_| section(&mut random)).collect())].into());
    let (folder, mut noticed) = (tempfile::tempdir().unwrap(), 0);
    drop(update(folder.path(), &texts));
    let files = [MANIFEST, "0"].map(|name| (folder.path().join(name), fs::read(folder.path().join(name)).unwrap()));
    for _ in 0..100 {
        files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        let (path, mut bytes) = files[usize::from(random.u8(..5) > 0)].clone();
        let at = random.usize(..bytes.len());
        bytes[at] ^= random.u8(1..);
        fs::write(path, bytes).unwrap();
        let index = Index::open(folder.path()).unwrap();
        match indexed(&index, words::question("w0")[0]) {
            Ok(places) => assert!(places == counted(&texts, "w0") || index.chunks() == 0),
            Err(_) => noticed += usize::from(index.is_damaged()),
        }
    }
    assert!(noticed > 10, "{noticed}");
}
