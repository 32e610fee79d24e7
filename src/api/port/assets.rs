//! The page's own files. They are unpacked for each request, so that nothing of them stays in memory.

use hyper::StatusCode;
use hyper::body::Bytes;

use super::http::{self, Content, Response};

/// Each file is a form feed, its name on a line, and its text.
const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/page.deflate"));
/// For phones that take no drawing as an app's icon.
const ICON: &[u8] = include_bytes!("icon.png");
const KINDS: [(&str, &str); 5] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
    (".webmanifest", "application/manifest+json"),
];
/// The frame for a model's own page: styles and inline pictures, and nothing that runs or is fetched.
const CANVAS: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'self'; sandbox allow-same-origin";

pub fn find(path: &str) -> Option<Response> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    if name == "icon.png" {
        return Some(http::response(StatusCode::OK, "image/png", Content::Whole(Some(Bytes::from_static(ICON)))));
    }
    let (_, kind) = KINDS.iter().find(|(ending, _)| name.ends_with(ending))?;
    let all = miniz_oxide::inflate::decompress_to_vec(PACKED).ok()?;
    let text =
        all.split(|byte| *byte == 0x0c).find_map(|file| file.strip_prefix(name.as_bytes())?.strip_prefix(b"\n"))?;
    let mut response = http::response(StatusCode::OK, kind, Content::Whole(Some(Bytes::copy_from_slice(text))));
    if name == "canvas.html" {
        http::set(&mut response, "content-security-policy", CANVAS);
    }
    Some(response)
}
