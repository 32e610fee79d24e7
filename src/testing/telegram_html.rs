//! Telegram's rules for a message's text, at their strictest reading. The renderer's checks are judged by them.

const STYLES: [&str; 10] = ["b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "tg-spoiler"];

/// What the user sees of `source`, or the description with which Telegram refuses it.
pub fn shown(source: &str, html: bool) -> Result<String, String> {
    let text = if html { parse(source)? } else { source.to_owned() };
    if text.trim().is_empty() {
        return Err("Bad Request: message text is empty".into());
    }
    if text.encode_utf16().count() > 4096 {
        return Err("Bad Request: message is too long".into());
    }
    Ok(text)
}

fn parse(source: &str) -> Result<String, String> {
    let unparsable = |why: String| format!("Bad Request: can't parse entities: {why}");
    let (mut text, mut open, mut entities, mut attribute_bytes) = (String::new(), Vec::new(), 0, 0);
    let mut rest = source;
    while let Some((before, after)) = rest.split_once('<') {
        text += &unescape(before).map_err(unparsable)?;
        let (tag, after) = after.split_once('>').ok_or_else(|| unparsable("Unclosed start tag".into()))?;
        rest = after;
        if let Some(name) = tag.strip_prefix('/') {
            if open.pop() != Some(name) {
                return Err(unparsable(format!("Unmatched end tag \"{name}\"")));
            }
            continue;
        }
        let (name, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
        check_start(name, attributes, &open).map_err(unparsable)?;
        entities += usize::from(open.last() != Some(&"pre"));
        attribute_bytes += attributes.len();
        open.push(name);
    }
    text += &unescape(rest).map_err(unparsable)?;
    if let Some(name) = open.pop() {
        return Err(unparsable(format!("Can't find end tag corresponding to start tag \"{name}\"")));
    }
    // The real service drops the formatting after the hundredth entity in silence, links included.
    if entities > 100 || attribute_bytes + text.len().min(4096) > 9500 {
        return Err("Bad Request: ENTITIES_TOO_LONG".into());
    }
    Ok(text)
}

fn check_start(name: &str, attributes: &str, open: &[&str]) -> Result<(), String> {
    let value = |start: &str| {
        let value = attributes.strip_prefix(start)?.strip_suffix('"')?;
        unescape(value).ok().filter(|_| !value.is_empty() && !value.contains('"'))
    };
    let only_within = |allowed: &[&str]| open.iter().all(|outer| allowed.contains(outer));
    let in_code = open.iter().any(|outer| ["code", "pre"].contains(outer));
    let fine = match name {
        "code" if open.last() == Some(&"pre") => attributes.is_empty() || value("class=\"language-").is_some(),
        "code" | "pre" => attributes.is_empty() && only_within(&["blockquote"]),
        "blockquote" => ["", "expandable"].contains(&attributes) && open.is_empty(),
        "a" => value("href=\"").is_some() && !in_code && !open.contains(&"a"),
        _ if STYLES.contains(&name) => attributes.is_empty() && !in_code,
        _ => return Err(format!("Unsupported start tag \"{name}\"")),
    };
    if fine { Ok(()) } else { Err(format!("<{name} {attributes}> is not allowed within {open:?}")) }
}

fn unescape(text: &str) -> Result<String, String> {
    if text.contains(['<', '>']) {
        return Err("Unescaped angle bracket".into());
    }
    let mut pieces = text.split('&');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once(';').ok_or("Unescaped ampersand")?;
        let character = match name {
            "lt" => Some('<'),
            "gt" => Some('>'),
            "amp" => Some('&'),
            "quot" => Some('"'),
            _ => name.strip_prefix('#').and_then(|number| char::from_u32(number.parse().ok()?)),
        };
        plain.push(character.ok_or_else(|| format!("Unsupported entity \"{name}\""))?);
        plain += rest;
    }
    Ok(plain)
}
