//! The file tools change what they were told to, and not a file's keys, encoding or line endings.

use std::fs;

use crate::support::*;
use crate::tools::{assert_has, call, exec, obedient};

fn bytes(rig: &Rig, name: &str) -> Vec<u8> {
    fs::read(rig.workspace().join(name)).unwrap()
}

fn patch(rig: &Rig, name: &str, hunk: &str) -> String {
    call(
        rig,
        "apply_patch",
        json!({"input": format!("*** Begin Patch\n*** Update File: {name}\n{hunk}\n*** End Patch")}),
    )
}

#[test]
fn a_key_that_the_model_was_not_shown_survives_or_the_change_is_refused() {
    let rig = obedient("");
    let file = |debug| format!("DEBUG={debug}\r\nAPI_KEY={MODEL_KEY}\r\n");
    rig.write(".env", file(0));
    let seen = call(&rig, "read", json!({"path": ".env"}));
    assert_has(&seen, "API_KEY=[redacted]");
    let write = |path: &str, content: &str| call(&rig, "write", json!({"path": path, "content": content}));
    assert_has(&write(".env", &seen.replace("=0", "=1").replace('\r', "")), "Wrote");
    assert_eq!(rig.read(".env").unwrap(), file(1));
    assert_has(&call(&rig, "edit", json!({"path": ".env", "oldText": "=1", "newText": "=2"})), "Edited");

    for refusal in [
        write(".env", "DEBUG=3\nexport API_KEY=[redacted]\n"),
        write(".env", "DEBUG=3\nAPI_KEY=your-key-here\n"),
        write(".env", "API_KEY=[redacted]\nOTHER=[redacted]\n"),
        call(
            &rig,
            "edit",
            json!({"path": ".env", "oldText": "2\nAPI_KEY=[redacted]", "newText": "3\nAPI_KEY=[redacted]"}),
        ),
        patch(&rig, ".env", "-API_KEY=[redacted]\n+KEY=[redacted]"),
        exec(&rig, "cat > .env <<END\nDEBUG=3\nAPI_KEY=[redacted]\nEND"),
    ] {
        assert!(refusal.contains("a key") && !refusal.contains(MODEL_KEY), "{refusal}");
        assert_eq!(rig.read(".env").unwrap(), file(2));
    }
    assert_has(&write("copy", &seen), "not the key");

    let twins = format!("[a]\nkey={MODEL_KEY}\n[b]\nkey={TOKEN}\n");
    rig.write("twins", &twins);
    assert_has(&write("twins", "[b]\nkey=[redacted]\n[a]\nkey=[redacted]\n"), "unchanged");
    assert_eq!(rig.read("twins").unwrap(), twins);
}

#[test]
fn an_undeclared_encoding_is_named_and_never_overwritten_by_mistake() {
    let rig = obedient("");
    rig.write("list.csv", b"M\xfcller;1\r\n");
    let seen = call(&rig, "read", json!({"path": "list.csv"}));
    for result in [
        seen.clone(),
        call(&rig, "write", json!({"path": "list.csv", "content": "M\u{fffd}ller;2\n"})),
        call(&rig, "write", json!({"path": "list.csv", "content": "Müller;2\n"})),
        call(&rig, "write", json!({"path": "list.csv", "content": "M\u{fffd}ller;2\n", "encoding": "utf-8"})),
        call(&rig, "edit", json!({"path": "list.csv", "oldText": ";1", "newText": ";2"})),
        patch(&rig, "list.csv", "+Meier;2"),
    ] {
        assert_has(&result, "Windows-1252");
        assert_eq!(bytes(&rig, "list.csv"), b"M\xfcller;1\r\n");
    }

    let named = |tool, mut arguments: Value| {
        (arguments["path"], arguments["encoding"]) = ("list.csv".into(), "windows-1252".into());
        call(&rig, tool, arguments)
    };
    assert_eq!(named("read", json!({})), "Müller;1\r\n");
    named("edit", json!({"oldText": "Müller;1", "newText": "Müller;2 €"}));
    assert_has(&named("edit", json!({"oldText": "2", "newText": "二"})), "windows-1252 lacks");
    assert_eq!(bytes(&rig, "list.csv"), b"M\xfcller;2 \x80\r\n");
    named("write", json!({"content": "Jörg;3\n"}));
    assert_eq!(bytes(&rig, "list.csv"), b"J\xf6rg;3\r\n");
    call(&rig, "write", json!({"path": "list.csv", "content": "Jörg;3\n", "encoding": "utf-8"}));
    assert_eq!(rig.read("list.csv").unwrap(), "Jörg;3\n");
    assert_has(&call(&rig, "read", json!({"path": "list.csv", "encoding": "klingon"})), "no encoding");
}

#[test]
fn a_declared_encoding_and_its_line_endings_stay_through_every_tool() {
    let rig = obedient("");
    let forms: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for form in forms {
        let file = |first: &str| form(format!("\u{feff}{first}\r\nMüller 🦀\r\nlast"));
        rig.write("file", file("one"));
        call(&rig, "edit", json!({"path": "file", "oldText": "one\nM", "newText": "two\nM"}));
        assert_eq!(bytes(&rig, "file"), file("two"));
        patch(&rig, "file", "-two\n+three\n Müller 🦀\n last");
        assert_eq!(bytes(&rig, "file"), file("three"));
        call(&rig, "write", json!({"path": "file", "content": "four\nMüller 🦀\nlast"}));
        assert_eq!(bytes(&rig, "file"), file("four"));
    }
    let half_a_pair = b"\xff\xfea\0\x3d\xd8b\0";
    rig.write("file", half_a_pair);
    assert_has(&call(&rig, "edit", json!({"path": "file", "oldText": "a", "newText": "c"})), "not all UTF-16LE");
    assert_eq!(bytes(&rig, "file"), half_a_pair);
}

#[test]
fn each_line_of_a_file_with_mixed_endings_keeps_its_own() {
    let (rig, mixed) = (obedient(""), "a\r\nb\nc\nd\r\ne\r\r\nf");
    for (old, new, after) in [
        ("b", "x\nb", "a\r\nx\nb\nc\nd\r\ne\r\r\nf"),
        ("c", "x\ny", "a\r\nb\nx\ny\nd\r\ne\r\r\nf"),
        ("a", "a\nx", "a\r\nx\r\nb\nc\nd\r\ne\r\r\nf"),
        ("a\nb\nc\nd\ne", "a\nc\nD\ne", "a\r\nc\nD\r\ne\r\r\nf"),
        ("c\n", "", "a\r\nb\nd\r\ne\r\r\nf"),
        ("f", "f\ng\n", "a\r\nb\nc\nd\r\ne\r\r\nf\r\r\ng\r\r\n"),
        ("a\r\n", "a\n", "a\nb\nc\nd\r\ne\r\r\nf"),
    ] {
        rig.write("file", mixed);
        call(&rig, "edit", json!({"path": "file", "oldText": old, "newText": new}));
        assert_eq!(rig.read("file").unwrap(), after, "{old:?}");
    }
    rig.write("file", mixed);
    patch(&rig, "file", " b\n+x\n c\n-d\n+y");
    assert_eq!(rig.read("file").unwrap(), "a\r\nb\nx\nc\ny\r\ne\r\r\nf");
    rig.write("file", mixed);
    call(&rig, "write", json!({"path": "file", "content": "a\nB\nx\nc\nd\ne\nf"}));
    assert_eq!(rig.read("file").unwrap(), "a\r\nB\nx\nc\nd\r\ne\r\r\nf");
}
