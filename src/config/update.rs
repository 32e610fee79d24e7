//! `[update]`: where the image or the kit gets new versions.

use super::reader::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// Unlike other addresses it is used as it stands, so it may have a query.
    pub url: Option<String>,
}

impl Update {
    pub(super) fn read(table: &mut Table) -> Self {
        let url: Option<String> = table.get("url");
        if url.as_ref().is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://")) {
            table.reject("url", r#"expected an address such as "https://example.org/peaclaw.bundle""#);
        }
        Self { url }
    }
}
