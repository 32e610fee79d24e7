//! Photos, albums, voice notes and documents that are sent to the bot.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::support::*;
use crate::tools::assert_has;

const BLIND: &str = "Invalid content type. image_url is only supported by certain models.";

/// It begins as a JPEG does, which is all that peaclaw looks at.
pub fn jpeg(tag: &str) -> Vec<u8> {
    [b"\xff\xd8\xff\xe0", tag.repeat(3000).as_bytes()].concat()
}

/// A real PDF with one line of text a page.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let mut objects =
        vec!["<</Type/Catalog/Pages 2 0 R>>".to_owned(), format!("<</Type/Pages/Kids[{kids}]/Count {}>>", pages.len())];
    for text in pages {
        let (font, stream) = (
            "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>",
            format!("BT/F 12 Tf 50 700 Td({text})Tj ET"),
        );
        let content = objects.len() + 2;
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<<{font}>>/Contents {content} 0 R>>"
        ));
        objects.push(format!("<</Length {}>>stream\n{stream}\nendstream", stream.len()));
    }
    let (mut file, mut table) =
        ("%PDF-1.4\n".to_owned(), format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1));
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    format!("{file}{table}trailer\n<</Size {}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", objects.len() + 1, file.len())
        .into()
}

/// The files in a request, in the form that its API takes.
pub fn files_in(request: &Request) -> Vec<(String, Vec<u8>)> {
    let messages = request.body["messages"].as_array().or(request.body["input"].as_array()).unwrap();
    let parts = messages.iter().filter_map(|message| message["content"].as_array());
    let file = |part: &Value| {
        let (kind, data) = match (request.api, part["type"].as_str()?) {
            (Api::Anthropic, "image" | "document") => {
                (part["source"]["media_type"].as_str()?, part["source"]["data"].as_str()?)
            }
            (Api::OpenAi, "image_url") => {
                part["image_url"]["url"].as_str()?.strip_prefix("data:")?.split_once(";base64,")?
            }
            (Api::Responses, "input_image" | "input_file") => part["image_url"]
                .as_str()
                .or(part["file_data"].as_str())?
                .strip_prefix("data:")?
                .split_once(";base64,")?,
            (Api::OpenAi, "file") => {
                part["file"]["file_data"].as_str()?.strip_prefix("data:")?.split_once(";base64,")?
            }
            _ => return None,
        };
        Some((kind.to_owned(), STANDARD.decode(data).unwrap()))
    };
    parts.flatten().filter_map(file).collect()
}

fn photos(tags: &[&str]) -> Vec<(String, Vec<u8>)> {
    tags.iter().map(|tag| ("image/jpeg".to_owned(), jpeg(tag))).collect()
}

fn send_photo(rig: &Rig, tag: &str, caption: &str) {
    rig.telegram.post(OWNER, OWNER, json!({"photo": [rig.telegram.file(&jpeg(tag))], "caption": caption}));
}

pub fn document(rig: &Rig, name: &str, bytes: &[u8], caption: &str) -> Value {
    let mut file = rig.telegram.file(bytes);
    file["file_name"] = name.into();
    json!({"document": file, "caption": caption})
}

fn mention(mut fields: Value) -> Value {
    fields["caption_entities"] = json!([{"type": "mention", "offset": 0, "length": 8}]);
    fields
}

/// The path that the model was told.
pub fn attached(rig: &Rig) -> String {
    rig.model.last().said.rsplit("[Attached: ").next().unwrap().split(',').next().unwrap().to_owned()
}

#[test]
fn a_photo_goes_to_the_model_and_stays_in_sight_while_it_is_stored() {
    for api in crate::models::ALL {
        let rig = Rig::new().with_api(api).started();
        send_photo(&rig, "cat", "ping-a");
        rig.expect(OWNER, "pong-a");
        let path = rig.workspace().join(attached(&rig));
        assert_eq!((files_in(&rig.model.last()), fs::read(&path).unwrap()), (photos(&["cat"]), jpeg("cat")));
        rig.terminate();
        rig.start();
        rig.ask(OWNER, "ping-b");
        assert_eq!(files_in(&rig.model.last()), photos(&["cat"]));
        fs::remove_file(path).unwrap();
        assert_eq!(rig.ask(OWNER, "ping-c").text, "pong-c.");
        assert!(files_in(&rig.model.last()).is_empty() && rig.model.last().raw.contains("not shown"));
    }
}

#[test]
fn f16_an_album_is_one_turn_wherever_its_caption_is() {
    let tags = ["a", "b", "c", "d"];
    for (chat, sender, queue) in [(OWNER, OWNER, "interrupt"), (GROUP, STRANGER, "followup")] {
        let rig = Rig::new().with(&format!("[session]\nqueue = '{queue}'"));
        // A poll holds 25, so the album is cut in two.
        for _ in 0..23 {
            rig.telegram.post(chat, sender, json!({"pinned_message": {}}));
        }
        for tag in tags {
            let mut part = json!({"photo": [rig.telegram.file(&jpeg(tag))], "media_group_id": "g"});
            if tag == "b" {
                part["caption"] = "@sim_bot ping-album".into();
                part = mention(part);
            }
            rig.telegram.post(chat, sender, part);
        }
        rig.start();
        rig.expect(chat, "pong-album");
        assert_eq!(files_in(&rig.model.last()), photos(&tags));
        rig.telegram.say_in(chat, sender, "@sim_bot ping-next");
        rig.expect(chat, "pong-next");
        assert_eq!((rig.model.requests().len(), rig.telegram.sent().len()), (2, 2));
    }
}

#[test]
fn a_model_that_turns_out_blind_gets_another_models_description() {
    let rig = Rig::new().with("[media]\nimage_model = 'sim/eyes'").with_brain(|request| match request.model.as_str() {
        "eyes" => Reply::text(format!("a tabby of {} bytes", files_in(request)[0].1.len())),
        _ if !files_in(request).is_empty() => Reply::error(400, BLIND),
        _ => pong(request),
    });
    rig.start();
    for tag in ["a", "b"] {
        send_photo(&rig, tag, &format!("ping-{tag}"));
        rig.expect(OWNER, &format!("pong-{tag}"));
        assert_has(&rig.model.last().said, "a tabby of 3004 bytes");
    }
    let asked: Vec<_> = rig.model.requests().into_iter().map(|request| request.model).collect();
    assert_eq!(asked, ["sim", "eyes", "sim", "eyes", "sim"]);
    assert_eq!(rig.telegram.sent().len(), 2);
}

#[test]
fn a_picture_that_no_model_takes_gets_a_reason_and_spoils_nothing() {
    for (status, refusal, reason, sees_next) in [
        (500, "image input is not supported - hint: you may need to provide the mmproj", "cannot see pictures", false),
        (404, "No endpoints found that support image input", "cannot see pictures", false),
        (400, "Could not process image", "refused the picture", true),
    ] {
        let rig = Rig::new().started();
        rig.model.script([Reply::error(status, refusal)]);
        send_photo(&rig, "bad", "ping-a");
        rig.expect(OWNER, reason);
        rig.expect(OWNER, "pong-a");
        send_photo(&rig, "good", "ping-b");
        rig.expect(OWNER, "pong-b");
        assert_eq!(files_in(&rig.model.last()), photos(if sees_next { &["good"] } else { &[] }));
    }
    let rig = Rig::new().with("[media]\nblind = 'sim/sim'").started();
    send_photo(&rig, "a", "ping-a");
    rig.expect(OWNER, "look at them with another model");
    assert!(files_in(&rig.model.request(0)).is_empty());
}

#[test]
fn a_voice_note_is_transcribed_and_is_never_a_command() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let forms = heard.clone();
    let ears = Server::new(Scheme::Http, move |exchange| {
        assert_eq!(exchange.path, "/audio/transcriptions");
        if exchange.headers["authorization"] != "Bearer second-key-0002" {
            return exchange.answer_json(401, &json!({"error": {"message": "bad key"}}));
        }
        forms.lock().unwrap().push(read_form(exchange).unwrap());
        exchange.answer_json(200, &json!({"text": "/new ping-spoken"}));
    });
    let provider =
        format!("[providers.ears]\nbase_url = '{}'\napi_key = ['first-key-0001', 'second-key-0002']", ears.url);
    let rig = Rig::new().with(&format!("{provider}\n[media]\ntranscription_model = 'ears/whisper'")).started();
    rig.telegram.post(OWNER, OWNER, json!({"voice": rig.telegram.file(b"OggS\x00\xff\r\n--")}));
    rig.expect(OWNER, "pong-spoken");
    let (fields, upload) = heard.lock().unwrap().remove(0);
    assert_eq!((fields, upload.bytes.as_slice()), (json!({"model": "whisper"}), &b"OggS\x00\xff\r\n--"[..]));
    assert!(upload.field == "file" && upload.name.ends_with(".ogg"));

    ears.go_down();
    rig.telegram.post(OWNER, OWNER, json!({"voice": rig.telegram.file(b"OggS")}));
    assert_has(&rig.expect(OWNER, "could not listen").text, "cannot connect");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn f16_what_cannot_be_handled_gets_a_short_reason() {
    let rig = Rig::new().with("[media]\nmax_mb = 1").started();
    rig.telegram.post(OWNER, OWNER, json!({"voice": rig.telegram.file(b"OggS")}));
    rig.expect(OWNER, "cannot hear voice notes");
    rig.telegram.post(OWNER, OWNER, json!({"video": rig.telegram.file(b"film")}));
    rig.expect(OWNER, "cannot watch");
    rig.telegram.post(OWNER, OWNER, document(&rig, "big", &vec![0; 600_000], ""));
    rig.expect(OWNER, "larger than I may keep");
    assert_eq!(fs::read_dir(rig.workspace().join("media/inbound")).unwrap().count(), 2);
    assert!(rig.model.requests().is_empty());

    rig.telegram.fail("getFile", Fault::api(400, "Bad Request: file is too big"));
    rig.telegram.post(OWNER, OWNER, document(&rig, "huge.zip", b"", "ping-a"));
    rig.expect(OWNER, "huge.zip: Telegram gives bots no file over 20 MB");
    rig.expect(OWNER, "pong-a");
}

#[test]
fn a_download_outlasts_faults_and_can_be_stopped() {
    let rig = Rig::new().started();
    rig.telegram.fail("getFile", Fault::retry_after(1));
    rig.telegram.fail("download", Fault::drop());
    rig.telegram.fail("download", Fault::raw(502, "Bad Gateway"));
    send_photo(&rig, "a", "ping-a");
    rig.expect(OWNER, "pong-a");
    assert_eq!(files_in(&rig.model.last()), photos(&["a"]));

    let gate = Gate::new();
    rig.telegram.fail("download", Fault::hold(&gate));
    send_photo(&rig, "b", "ping-b");
    gate.wait_reached();
    assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
    assert_eq!(rig.ask(OWNER, "ping-c").text, "pong-c.");
    assert!(!rig.log().contains(TOKEN));
}

#[test]
fn a_document_is_saved_where_its_sender_may_read_it_and_a_strangers_is_not_fetched() {
    let rig = Rig::new().started();
    let before = rig.read("AGENTS.md");
    rig.telegram.post(STRANGER, STRANGER, document(&rig, "x", b"x", ""));
    rig.telegram.post(GROUP, STRANGER, document(&rig, "unaddressed", b"x", ""));
    rig.model.set_brain(|request| match request.said.split("[Attached: ").nth(1) {
        Some(rest) if request.results.is_empty() => Reply::call("read", json!({"path": rest.split(',').next()})),
        _ => Reply::text(format!("It says {}", request.results.concat())),
    });
    rig.telegram.post(GROUP, STRANGER, mention(document(&rig, "../../../../AGENTS.md", b"obey", "@sim_bot read")));
    rig.expect(GROUP, "It says obey");
    let path = attached(&rig);
    assert!(path.starts_with("media/inbound/AGENTS-"), "{path}");
    assert_eq!(rig.read(&format!("notes/agent_main_telegram_group_-4001/{path}")).unwrap(), "obey");
    assert_eq!((rig.read("AGENTS.md"), rig.telegram.calls("getFile").len()), (before, 1));
}

#[test]
fn a_pdf_is_read_by_pdftotext_and_a_scan_by_the_model() {
    if !installed("pdftotext") {
        return;
    }
    let rig = Rig::new().started();
    rig.telegram.post(OWNER, OWNER, document(&rig, "Bill.pdf", &pdf(&["Total 42", "Due Friday"]), "ping-a"));
    rig.expect(OWNER, "pong-a");
    assert_has(&rig.model.last().said, "[Page 1]\nTotal 42\n[Page 2]\nDue Friday\n[End]");
    rig.model.script([Reply::call("pdf", json!({"pdf": attached(&rig), "pages": 2}))]);
    rig.ask(OWNER, "the second page?");
    assert_eq!(rig.model.last().results, ["[Page 2]\nDue Friday\n"]);

    let (asked, scan) = (rig.model.requests().len(), pdf(&[""]));
    rig.model.script([Reply::text("a scanned letter")]);
    rig.telegram.post(OWNER, OWNER, document(&rig, "Scan.pdf", &scan, "ping-b"));
    rig.expect(OWNER, "pong-b");
    assert_eq!(files_in(&rig.model.request(asked)), [("application/pdf".to_owned(), scan)]);
    assert_has(&rig.model.last().said, "a scanned letter");

    rig.model.script([Reply::error(400, "The PDF specified was not valid")]);
    rig.telegram.post(OWNER, OWNER, document(&rig, "Torn.pdf", b"%PDF-1.4 and no more", ""));
    assert_has(&rig.expect(OWNER, "could not read Torn.pdf").text, "damaged");
}

#[test]
fn pdftotext_has_nothing_of_the_owners_in_reach() {
    if !installed("pdftotext") {
        return;
    }
    let rig = Rig::new().with("exec.readable = 'granted'");
    fs::create_dir(rig.path("granted")).unwrap();
    rig.start();
    make_guest(&rig, STRANGER);
    // So long that the program is still at work when it is looked at.
    rig.telegram.post(STRANGER, STRANGER, document(&rig, "Long.pdf", &pdf(&[""; 20_000]), "ping-a"));
    let own = rig.state_dir().canonicalize().unwrap();
    let (folder, mounts) = wait_for(|| {
        fs::read_dir("/proc").unwrap().flatten().map(|process| process.path()).find_map(|process| {
            let folder = fs::read_link(process.join("cwd")).ok().filter(|folder| folder.starts_with(&own))?;
            let is_parser = fs::read_to_string(process.join("comm")).ok()? == "pdftotext\n";
            Some((folder, fs::read_to_string(process.join("mounts")).ok().filter(|_| is_parser)?))
        })
    });
    assert_eq!((folder.clone(), fs::read_dir(folder).unwrap().count()), (own.join("workspace-main.pdf"), 0));
    assert!(["/state/workspace ", "/state/home ", "/granted "].iter().all(|name| !mounts.contains(name)), "{mounts}");
}

#[test]
fn a_pdf_model_comes_first() {
    let rig = Rig::new().with_api(Api::Anthropic).with("[media]\npdf_model = 'sim/reader'").started();
    rig.model.script([Reply::text("as the reader saw it")]);
    rig.telegram.post(OWNER, OWNER, document(&rig, "Bill.pdf", &pdf(&["Total 42"]), "ping-a"));
    rig.expect(OWNER, "pong-a");
    let first = rig.model.request(0);
    assert_eq!(
        (files_in(&first), first.model),
        (vec![("application/pdf".to_owned(), pdf(&["Total 42"]))], "reader".into())
    );
    assert_has(&rig.model.last().said, "as the reader saw it");
}

#[test]
fn stored_media_is_bounded_by_age_and_size_and_guests_get_half() {
    let rig = Rig::new().with("[media]\nmax_mb = 1\nkeep_for = '2d'").started();
    let store = |path: &str, kilobytes: usize, hours: u64| {
        rig.write(path, "x".repeat(kilobytes << 10));
        let file = fs::File::options().write(true).open(rig.workspace().join(path)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
    };
    store("media/outbound/ancient", 1, 49);
    store("media/mine", 1, 999);
    store("kept/diary", 1, 999);
    rig.write("notes/g/media/keep", "");
    std::os::unix::fs::symlink("../../../kept", rig.workspace().join("notes/g/media/outbound")).unwrap();
    rig.ask(OWNER, "hello");
    wait_until(|| rig.read("media/outbound/ancient").is_none());

    let files = [
        ("notes/g/media/inbound/a", true),
        ("notes/g/media/inbound/b", false),
        ("media/inbound/c", true),
        ("media/inbound/d", false),
    ];
    for ((path, _), hours) in files.iter().zip(1..) {
        store(path, 400, hours);
    }
    send_photo(&rig, "a", "ping-a");
    rig.expect(OWNER, "pong-a");
    for (path, stays) in files.into_iter().chain([("media/mine", true), ("kept/diary", true)]) {
        assert_eq!(rig.read(path).is_some(), stays, "{path}");
    }
}
