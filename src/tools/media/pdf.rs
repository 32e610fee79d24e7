//! Reading a PDF, by a model or by `pdftotext` in a sandbox of its own. This process never parses one.

use std::io::Read;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::Services;
use crate::config::Live;
use crate::model::Task;
use crate::sandbox::{Command, Event, Exit, SandboxError};
use crate::tools::{Call, Failure, HostError, Plan, ToolRequest, Tools, allowlist};
use crate::types::arguments::{OneOrMore, arguments, given};
use crate::types::{Format, OpenFile, text};

const PATIENCE: Duration = Duration::from_secs(120);
/// Anthropic takes 32 MB of base64.
const LARGEST_FOR_A_MODEL: u64 = 22 << 20;
const COPY: &str = "Copy out the text of this document, and describe its figures briefly.";
/// Kept free for the line that says how to go on.
const FOOTER_BYTES: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum PdfError {
    #[error("That file is not a PDF.")]
    NotAPdf,
    #[error("It is too large for a model.")]
    TooLarge,
    #[error("{0}")]
    Model(HostError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("pdftotext is not installed (poppler-utils has it).")]
    NotInstalled,
    #[error("pdftotext took too long.")]
    TimedOut,
    #[error("pdftotext failed: it is damaged or locked, or has no such page.")]
    Unreadable,
    #[error("It holds no text, as with a scan.")]
    NoText,
    /// Two ways were tried.
    #[error("{0} {1}")]
    Both(Box<Self>, Box<Self>),
}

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
            Ok(call.tools.pdf_text(call.host.services()?, file, pages, given(&self.prompt), call.room).await?)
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
    /// About `room` bytes of a PDF that has come in a chat.
    pub async fn read_pdf(&self, services: &dyn Services, file: OpenFile, room: usize) -> Result<String, PdfError> {
        self.pdf_text(services, file, (1, None), None, room).await
    }

    /// By the PDF model if one is set, else by `pdftotext`. A scan, or a host without that, falls to another model.
    async fn pdf_text(
        &self,
        services: &dyn Services,
        file: OpenFile,
        pages: Pages,
        prompt: Option<&str>,
        room: usize,
    ) -> Result<String, PdfError> {
        if file.format != Format::Pdf {
            return Err(PdfError::NotAPdf);
        }
        let settings = self.live.get();
        let by_model = async |model| {
            if file.size > LARGEST_FOR_A_MODEL {
                return Err(PdfError::TooLarge);
            }
            let mut prompt = prompt.unwrap_or(COPY).to_owned();
            if pages != (1, None) {
                let last = pages.1.map_or("the end".to_owned(), |last| last.to_string());
                prompt += &format!("\nOnly pages {} to {last}.", pages.0);
            }
            let said = services.perform(model, Task::Read { prompt, files: vec![file.clone()] }).await;
            Ok(text::clip(&said.map_err(PdfError::Model)?, room))
        };
        let by_program = async || {
            tokio::time::timeout(PATIENCE, self.pdftotext(&file, pages, room)).await.unwrap_or(Err(PdfError::TimedOut))
        };
        let chosen = settings.media.pdf_model.as_ref();
        let first = if let Some(model) = chosen { by_model(model).await } else { by_program().await };
        let Err(first) = first else { return first };
        let second = match settings.media.image_model.as_ref().or(settings.agent.model.as_ref()) {
            _ if chosen.is_some() => by_program().await,
            Some(model) => by_model(model).await,
            None => return Err(first),
        };
        second.map_err(|second| PdfError::Both(Box::new(first), Box::new(second)))
    }

    async fn pdftotext(&self, file: &OpenFile, (first, last): Pages, room: usize) -> Result<String, PdfError> {
        // It gets the file that was checked, and no name. Nothing in the model's own `bin` stands in for it.
        let (path, last) = (allowlist::system_path(), last.unwrap_or(0));
        let script = format!("PATH={path}; exec pdftotext -q -f {first} -l {last} - -");
        let command = Command { script, stdin: true, ..Command::default() };
        let apart = self.sandbox.with_settings(Live::new(self.live.get().of_parser("pdf")));
        let mut running = apart.spawn(command).await?;
        let (stdin, mut source) = (running.take_stdin(), file.reader());
        let feed = async move {
            let (mut stdin, mut block) = (stdin?, vec![0; 32 << 10]);
            while let length @ 1.. = source.read(&mut block).ok()? {
                stdin.write_all(&block[..length]).await.ok()?;
            }
            Some(())
        };
        let collect = async move {
            let mut output = Vec::new();
            while output.len() <= room {
                match running.next().await {
                    Event::Output(bytes) => output.extend(bytes),
                    Event::Ended(Exit::Code(0)) => break,
                    Event::Ended(Exit::Code(127)) => return Err(PdfError::NotInstalled),
                    Event::Ended(_) => return Err(PdfError::Unreadable),
                }
            }
            Ok(output)
        };
        let text = String::from_utf8_lossy(&tokio::join!(feed, collect).1?).into_owned();
        if text.trim().is_empty() { Err(PdfError::NoText) } else { Ok(paged(&text, first, room)) }
    }
}

/// `pdftotext` ends each page with a form feed.
fn paged(text: &str, first: u32, room: usize) -> String {
    let (mut shown, room) = (String::new(), room.saturating_sub(FOOTER_BYTES));
    for (page, number) in text.split_terminator('\u{c}').zip(u64::from(first)..) {
        let page = format!("[Page {number}]\n{}\n", page.trim());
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
