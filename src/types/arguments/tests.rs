use serde_json::json;

use super::*;

choices! {
    enum Mode { Fast = "fastMode" | "quick", Slow = "slow" } rare { Off = "off" }
}

arguments! {
    struct Change { old_text | old_string: String }
}

arguments! {
    struct Sample {
        path | file_path: String,
        mode: Option<Mode>,
        limit: Option<u64>,
        env: Pairs,
    } rare {
        edits: Vec<Change>,
        dry_run: bool,
    }
}

#[test]
fn one_declaration_gives_the_schema_in_its_order() {
    let expected = concat!(
        r#"{"type":"object","properties":{"path":{"type":"string"},"mode":{"type":"string","enum":["fastMode","slow"]},"#,
        r#""limit":{"type":"integer"},"env":{"type":"string","description":"JSON object"}},"required":["path"]}"#
    );
    assert_eq!(Sample::schema().to_string(), expected);
}

#[test]
fn names_come_out_in_one_spelling_and_variables_keep_theirs() {
    let given =
        json!({"file_path": "a", "edits": "[{\"old_string\":\"b\"}]", "env": {"A_B": 1}, "limit": null, "x": 1});
    let repaired = Sample::schema().repair(given.clone()).unwrap();
    assert_eq!(repaired.to_string(), r#"{"edits":[{"oldText":"b"}],"env":{"A_B":1},"path":"a"}"#);
    let sample: Sample = read(&given).unwrap();
    assert_eq!((sample.env, &*sample.edits[0].old_text), (vec![("A_B".into(), "1".into())], "b"));
}

#[test]
fn an_alias_cannot_hide_a_second_value() {
    let path = |given| read::<Sample>(&given).map(|sample| sample.path);
    assert_eq!(path(json!({"path": "shown", "file_path": "used"})), Err(ArgumentError::Twice("path".into())));
    assert_eq!(path(json!({"path": "same", "file_path": "same"})).unwrap(), "same");
    assert_eq!(path(json!({"path": "", "file_path": "only"})).unwrap(), "only");
}

#[test]
fn quoted_values_are_understood() {
    let given = parse(r#""{\"path\":7,\"limit\":\"7\",\"dry_run\":\"true\",\"mode\":\"FAST_MODE\"}""#).unwrap();
    let sample: Sample = read(&given).unwrap();
    assert_eq!((&*sample.path, sample.limit, sample.dry_run, sample.mode), ("7", Some(7), true, Some(Mode::Fast)));
    assert_eq!(read::<Sample>(&json!({"path": "a", "limit": 0.5, "mode": ""})).unwrap().limit, Some(1));
    for (given, refusal) in [
        (json!({"path": "a", "limit": -1}), "`limit` must be a number, and not negative."),
        (json!({"path": ["a", "b"]}), "`path` must be a string."),
        (json!({"path": "a", "mode": "medium"}), "`mode` must be one of fastMode, slow."),
        (json!({"path": "a", "edits": [3]}), "`edits[0]` must be an object."),
        (json!({}), "`path` is missing."),
    ] {
        assert_eq!(read::<Sample>(&given).err().unwrap().to_string(), refusal);
    }
    assert!(matches!(parse(r#"{"path":"cut o"#), Err(ArgumentError::NotJson(_))));
}

#[test]
fn f35_a_slip_with_one_meaning_is_repaired_and_any_other_value_is_left() {
    let optional = |kind| json!({"anyOf": [{"type": kind}, {"type": "null"}]});
    let strings = json!({"type": "array", "items": {"type": "string"}});
    let tree = json!({"$ref": "#/$defs/Tree"});
    for (schema, given, meant) in [
        (json!({"type": "integer"}), json!(" 5 "), Some(json!(5))),
        (json!({"type": "integer"}), json!(5.0), Some(json!(5))),
        (json!({"type": "integer"}), json!(["5"]), Some(json!(5))),
        (json!({"type": "integer"}), json!("9007199254740993"), Some(json!(9_007_199_254_740_993_u64))),
        (json!({"type": "integer"}), json!("5.5"), None),
        (json!({"type": "integer"}), json!("1,000"), None),
        (json!({"type": "integer"}), json!("123456789012345678901234567890"), None),
        (json!({"type": "number"}), json!("-2.5"), Some(json!(-2.5))),
        (json!({"type": "number"}), json!("NaN"), None),
        (json!({"type": "boolean"}), json!("False"), Some(json!(false))),
        (json!({"type": "boolean"}), json!(2), None),
        (json!({"type": "string"}), json!(10115), Some(json!("10115"))),
        (json!({"type": "string"}), json!("{\"a\":1}"), None),
        (json!({"type": "string"}), json!("null"), None),
        (json!({"type": ["string", "integer"]}), json!("5"), None),
        (json!({"type": ["boolean", "integer"]}), json!("1"), None),
        (optional("integer"), json!("5"), Some(json!(5))),
        (optional("integer"), json!(null), None),
        (optional("object"), json!("{\"a\":\"1\"}"), Some(json!({"a": "1"}))),
        (json!({"enum": ["Open", "closed"]}), json!("open"), Some(json!("Open"))),
        (json!({"enum": ["mW", "MW"]}), json!("mw"), None),
        (json!({"enum": ["date"]}), json!("-date"), None),
        (strings.clone(), json!("[\"a\", 2]"), Some(json!(["a", "2"]))),
        (strings.clone(), json!("a"), Some(json!(["a"]))),
        (strings.clone(), json!("a, b"), None),
        (strings, json!("[\"cut o"), None),
        (
            tree,
            json!({"Size": "1", "kids": {"size": "2", "kids": ""}}),
            Some(json!({"size": 1, "kids": [{"size": 2}]})),
        ),
        (json!({}), json!("5"), None),
    ] {
        let kids = json!({"type": "array", "items": {"$ref": "#/$defs/Tree"}});
        let definitions = json!({"Tree": {"properties": {"size": {"type": "integer"}, "kids": kids}}});
        let whole = Schema::of_json(&json!({"type": "object", "properties": {"it": schema}, "$defs": definitions}));
        let repaired = whole.repair(json!({"it": given, "unknown": "5"})).unwrap();
        assert_eq!(repaired, json!({"it": meant.unwrap_or(given), "unknown": "5"}), "{schema}");
    }
}
