//! Reading a PDF, by a model or by `pdftotext` in the sandbox. This process never parses one.

use std::io::Read;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::Services;
use crate::model::Task;
use crate::sandbox::{Command, Event, Exit};
use crate::tools::{Call, Failure, Plan, ToolRequest, Tools, allowlist};
use crate::types::arguments::{OneOrMore, arguments, given};
use crate::types::{Format, OpenFile, text};

const PATIENCE: Duration = Duration::from_secs(120);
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
            let file = call.tools.readable(call.caller, &path).await?;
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
    /// About `room` bytes of a PDF that has come in a chat. An error is a sentence for the user.
    pub async fn read_pdf(&self, services: &dyn Services, file: OpenFile, room: usize) -> Result<String, String> {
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
    ) -> Result<String, String> {
        if file.format != Format::Pdf {
            return Err("That file is not a PDF.".to_owned());
        }
        let settings = self.live.get();
        let by_model = async |model| {
            if file.size > LARGEST_FOR_A_MODEL {
                return Err("It is too large for a model.".to_owned());
            }
            let mut prompt = prompt.unwrap_or(COPY).to_owned();
            if pages != (1, None) {
                let last = pages.1.map_or("the end".to_owned(), |last| last.to_string());
                prompt += &format!("\nOnly pages {} to {last}.", pages.0);
            }
            let said = services.perform(model, Task::Read { prompt, files: vec![file.clone()] }).await?;
            Ok(text::clip(&said, room))
        };
        let mut reasons = Vec::new();
        if let Some(model) = &settings.media.pdf_model {
            match by_model(model).await {
                Err(why) => reasons.push(why),
                read => return read,
            }
        }
        let extracted = tokio::time::timeout(PATIENCE, self.pdftotext(&file, pages, room)).await;
        match extracted.unwrap_or_else(|_| Err("pdftotext took too long.".to_owned())) {
            Err(why) => reasons.push(why),
            read => return read,
        }
        let other = settings.media.image_model.as_ref().or(settings.agent.model.as_ref());
        if let Some(model) = other.filter(|_| settings.media.pdf_model.is_none()) {
            match by_model(model).await {
                Err(why) => reasons.push(why),
                read => return read,
            }
        }
        Err(reasons.join(" "))
    }

    async fn pdftotext(&self, file: &OpenFile, (first, last): Pages, room: usize) -> Result<String, String> {
        // It gets the file that was checked, and no name. Nothing in the model's own `bin` stands in for it.
        let (path, last) = (allowlist::system_path(), last.unwrap_or(0));
        let script = format!("PATH={path}; exec pdftotext -q -f {first} -l {last} - -");
        let command = Command { script, stdin: true, ..Command::default() };
        let mut running = self.sandbox.spawn(command).await.map_err(|error| error.to_string())?;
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
                    Event::Ended(Exit::Code(127)) => return Err("pdftotext is not installed (poppler-utils has it)."),
                    Event::Ended(_) => return Err("pdftotext failed: it is damaged or locked, or has no such page."),
                }
            }
            Ok(output)
        };
        let text = String::from_utf8_lossy(&tokio::join!(feed, collect).1?).into_owned();
        if text.trim().is_empty() {
            Err("It holds no text, as with a scan.".to_owned())
        } else {
            Ok(paged(&text, first, room))
        }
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
