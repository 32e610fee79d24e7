//! The address that the browser ends on, as people paste it.

use url::Url;

/// The one form that ChatGPT takes. MCP servers and OpenRouter take it too.
pub const REDIRECT: &str = "http://127.0.0.1:1455/auth/callback";
/// Phones leave out the scheme, and some browsers respell the host.
const MARK: &str = ":1455/auth/callback";

#[derive(Default)]
pub struct Callback {
    pub(super) state: Option<String>,
    pub(super) code: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) client_id: Option<String>,
    pub(super) error: Option<String>,
    pub(super) error_description: Option<String>,
}

impl Callback {
    /// Finds it among any other words, such as those of the browser's error page.
    pub fn find(text: &str) -> Option<Self> {
        let ends = |c: char| !c.is_ascii_graphic() || "<>\"|`[]()".contains(c);
        let rests = text.split(MARK).skip(1).filter_map(|rest| rest.split(ends).next());
        // A link may come with a shortened copy of itself as its label.
        let rest = rests.filter(|rest| rest.contains('?')).max_by_key(|rest| rest.len())?;
        let rest = rest.trim_end_matches(['.', ',', ';', '!', '\'']).replace("&amp;", "&");
        let url = Url::parse(&format!("{REDIRECT}{rest}")).ok()?;
        let field = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        // OpenRouter hands back no state, so there it is part of the path.
        let in_path = url.path_segments()?.nth(2).filter(|state| !state.is_empty()).map(str::to_owned);
        Some(Self {
            state: in_path.or_else(|| field("state")),
            code: field("code"),
            issuer: field("iss"),
            client_id: field("client_id"),
            error: field("error"),
            error_description: field("error_description"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_read_however_it_is_pasted() {
        let address = "127.0.0.1:1455/auth/callback?code=a.b%2Fc&state=S1";
        for pasted in [
            format!("http://{address}"),
            format!("  {address}\n"),
            format!("Here it is: <http://{address}>."),
            format!("“http://{address}”"),
            format!("The webpage at http://{address} might be temporarily down"),
            format!("[127.0.0.1:1455/auth/callback?code=a…](http://{address})"),
            format!("/signin {}", address.replace("127.0.0.1", "localhost").replace('&', "&amp;")),
            format!("http://{address}#_=_"),
            "http://127.0.0.1:1455/auth/callback/S1?code=a.b/c".to_owned(),
        ] {
            let Callback { code, state, .. } = Callback::find(&pasted).expect(&pasted);
            assert_eq!((code.as_deref(), state.as_deref()), (Some("a.b/c"), Some("S1")), "{pasted}");
        }
        let link = "https://a.example/authorize?redirect_uri=http%3A%2F%2F127.0.0.1%3A1455%2Fauth%2Fcallback&state=S1";
        for other in [link, "why does 127.0.0.1:1455/auth/callback not load?", "http://a.example/auth/callback?code=1"]
        {
            assert!(Callback::find(other).is_none(), "{other}");
        }
    }
}
