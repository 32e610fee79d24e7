//! The text of a document, for the chat, `read` and `web_fetch` alike. `skills/office/read.py` reads all but PDFs.

use super::Services;
use super::parser::{DocumentError, NO_PROGRAM, until};
use crate::sandbox::Exit;
use crate::tools::Tools;
use crate::tools::files::Lines;
use crate::types::{Format, LocalFuture, OpenFile};

impl Tools {
    /// About `lines.room` bytes of it. Without `services`, no model is asked about a PDF.
    pub fn read_document<'a>(
        &'a self,
        services: Option<&'a dyn Services>,
        file: OpenFile,
        lines: Lines,
    ) -> LocalFuture<'a, Result<String, DocumentError>> {
        Box::pin(async move {
            match file.format {
                Format::Pdf => self.pdf_text(services, file, (1, None), None, lines.room).await,
                _ if file.may_be_document() => self.office_text(&file, lines).await,
                _ => Err(DocumentError::NotADocument),
            }
        })
    }

    async fn office_text(&self, file: &OpenFile, lines: Lines) -> Result<String, DocumentError> {
        let (mut text, mut skipped) = (String::new(), 0);
        let mut each = |mut piece: &str| {
            while skipped + 1 < lines.first && !piece.is_empty() {
                let rest = piece.split_once('\n').map(|(_, rest)| rest);
                (piece, skipped) = (rest.unwrap_or_default(), skipped + u64::from(rest.is_some()));
            }
            text += piece;
            until(text.len() > lines.room)
        };
        // The codes from 10 are `Reason` in package.py.
        match self.parse(&self.office_script("read.py"), file, &mut each).await? {
            Exit::Code(0) if skipped == 0 && text.trim().is_empty() => Err(DocumentError::NoText),
            Exit::Code(0) => Ok(lines.excerpt(&text, skipped)),
            Exit::Code(10) => Err(DocumentError::NotADocument),
            Exit::Code(12) => Err(DocumentError::Locked),
            Exit::Code(13) => Err(DocumentError::OtherFormat),
            Exit::Code(14) | Exit::OutOfMemory => Err(DocumentError::TooLarge),
            NO_PROGRAM => Err(DocumentError::NotInstalled("python3")),
            _ => Err(DocumentError::Damaged),
        }
    }
}
