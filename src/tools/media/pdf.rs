//! Reading a PDF, by a model or by `pdftotext`.

use super::Services;
use super::parser::{DocumentError, NO_PROGRAM, until};
use crate::model::Task;
use crate::sandbox::Exit;
use crate::tools::{Call, Failure, Plan, ToolRequest, Tools};
use crate::types::arguments::{OneOrMore, arguments, given};
use crate::types::{Format, OpenFile, text};

/// Anthropic takes 32 MB of base64.
const LARGEST_FOR_A_MODEL: u64 = 22 << 20;
const COPY: &str = "Copy out the text of this document, and describe its figures briefly.";
/// Kept free for the line that says how to go on.
const FOOTER_BYTES: usize = 100;

/// The first and the last.
type Pages = (u32, Option<u32>);

arguments! {
    pub struct ReadPdf { pdf | pdfs | path: OneOrMore, pages: Option<String>, prompt: Option<String> }
}

impl ToolRequest for ReadPdf {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let [path]: [String; 1] = self.pdf.0.try_into().map_err(|_| "Give `pdf`: the path of one file.")?;
        let pages = pages(given(&self.pages).unwrap_or_default()).ok_or("`pages` is like 3, 3-7 or 3-.")?;
        Ok(Plan::look(async move {
            let file = call.tools.open_for(call.caller, &path).await?;
            Ok(call.tools.pdf_text(Some(call.host.services()?), file, pages, given(&self.prompt), call.room).await?)
        }))
    }
}

fn pages(text: &str) -> Option<Pages> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let number = |text: &str| if text.trim().is_empty() { Some(None) } else { text.trim().parse().ok().map(Some) };
    let (first, last) = (number(first)?.unwrap_or(1), number(last)?);
    (first > 0 && last.is_none_or(|last| last >= first)).then_some((first, last))
}

impl Tools {
    /// By the PDF model if one is set, else by `pdftotext`. A scan, or a host without that, falls to another model.
    pub(super) async fn pdf_text(
        &self,
        services: Option<&dyn Services>,
        file: OpenFile,
        pages: Pages,
        prompt: Option<&str>,
        room: usize,
    ) -> Result<String, DocumentError> {
        if file.format != Format::Pdf {
            return Err(DocumentError::NotAPdf);
        }
        let by_program = async || self.pdftotext(&file, pages, room).await;
        let Some(services) = services else { return by_program().await };
        let settings = self.live.get();
        let by_model = async |model| {
            if file.size > LARGEST_FOR_A_MODEL {
                return Err(DocumentError::TooLarge);
            }
            let mut prompt = prompt.unwrap_or(COPY).to_owned();
            if pages != (1, None) {
                let last = pages.1.map_or("the end".to_owned(), |last| last.to_string());
                prompt += &format!("\nOnly pages {} to {last}.", pages.0);
            }
            let said = services.perform(model, Task::Read { prompt, files: vec![file.clone()] }).await;
            Ok(text::clip(&said.map_err(DocumentError::Model)?, room))
        };
        let chosen = settings.media.pdf_model.as_ref();
        let first = if let Some(model) = chosen { by_model(model).await } else { by_program().await };
        let Err(first) = first else { return first };
        let second = match settings.media.image_model.as_ref().or(settings.agent.model.as_ref()) {
            _ if chosen.is_some() => by_program().await,
            Some(model) => by_model(model).await,
            None => return Err(first),
        };
        second.map_err(|second| DocumentError::Both(Box::new(first), Box::new(second)))
    }

    async fn pdftotext(&self, file: &OpenFile, (first, last): Pages, room: usize) -> Result<String, DocumentError> {
        // Without -layout, a table comes a column at a time, and its numbers are parted from their rows.
        let last = last.unwrap_or(0);
        let plain = format!("pdftotext -q -layout -f {first} -l {last} - -");
        let with_exponents = format!("{} {first} {last}", self.office_script("pdf.py"));
        let mut text = String::new();
        let mut each = |piece: &str| {
            text += piece;
            until(text.len() > room)
        };
        let mut exit = self.parse(&with_exponents, file, &mut each).await?;
        if exit == NO_PROGRAM {
            exit = self.parse(&plain, file, &mut each).await?;
        }
        match exit {
            Exit::Code(0) if text.trim().is_empty() => Err(DocumentError::NoText),
            Exit::Code(0) => Ok(paged(&text, first, room)),
            NO_PROGRAM => Err(DocumentError::NotInstalled("poppler-utils")),
            _ => Err(DocumentError::UnreadablePdf),
        }
    }
}

/// `pdftotext` ends each page with a form feed.
fn paged(text: &str, first: u32, room: usize) -> String {
    let (mut shown, room) = (String::new(), room.saturating_sub(FOOTER_BYTES));
    for (page, number) in text.split_terminator('\u{c}').zip(u64::from(first)..) {
        let page = format!("[Page {number}]\n{}\n", page.trim_end().trim_start_matches('\n'));
        if shown.len() + page.len() > room {
            let next = number + u64::from(shown.is_empty());
            if shown.is_empty() {
                shown = text::head(&page, room).to_owned();
            }
            return format!("{shown}[Cut here. The pdf tool reads on with pages=\"{next}-\".]");
        }
        shown += &page;
    }
    shown
}
