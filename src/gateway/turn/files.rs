//! The files of a turn's messages: fetched, saved, and put into a form that the model takes.

use std::error::Error;
use std::io::Read;
use std::time::Duration;

use super::context::Turn;
use crate::agent::{Agent, Conversation, TurnContext};
use crate::channel::{Attachment, AttachmentKind, Fault};
use crate::gateway::channels::backoff;
use crate::gateway::db::RowId;
use crate::gateway::inbox::Row;
use crate::model::Task;
use crate::net::Cancel;
use crate::tools::media::{DocumentError, MediaFolder, Services};
use crate::tools::{Lines, Source};
use crate::types::transcript::{Heard, Origin};
use crate::types::{AttachedFile, ChannelId, Format, Message, Presentation, redact, text};

/// With the pauses between them, about a minute.
const DOWNLOAD_TRIES: u32 = 8;
/// How much of all documents and transcripts of a turn rides on its message, if the model's window is large.
const MOST_TEXT: usize = 48_000;
/// How much of any other file is searched for links.
const SEARCHED_BYTES: u64 = 256 << 10;
const DEAF: &str = "I cannot hear voice notes yet. Please write it, or ask my owner to turn them on.";

/// What became of the files of a turn's messages.
#[derive(Default)]
pub struct Received {
    /// For the model, after the messages.
    pub parts: Vec<Heard>,
    pub pictures: Vec<AttachedFile>,
    /// For the user: what could not be handled, and why.
    pub reasons: Vec<String>,
    /// Whether the model gets anything of any file.
    pub useful: bool,
    /// Recordings that wait until there is a way to hear them.
    pub put_off: usize,
}

pub async fn receive(agent: &Agent, turn: &Turn, rows: &[(RowId, Row)], conversation: &Conversation) -> Received {
    let files: Vec<&Attachment> =
        rows.iter().filter_map(|(_, row)| row.input.extras()).flat_map(|extras| &extras.files).collect();
    let mut received = Received::default();
    for file in &files {
        let room = agent.room_for_attachments(conversation, &turn.caller()).min(MOST_TEXT) / files.len();
        let put_off = received.put_off;
        match receive_one(agent, turn, file, room, &mut received).await.map_err(|why| why.to_string()) {
            Ok(()) => received.useful |= received.put_off == put_off,
            Err(why) => {
                tracing::info!(session = %turn.session(), "a file was not handled: {why}");
                received.parts.extend(Heard::context(&format!("[The user has been told: {why}]")));
                if !received.reasons.contains(&why) {
                    received.reasons.push(why);
                }
            }
        }
    }
    received.parts.iter_mut().for_each(|part| part.text = redact::scrub_known(&part.text));
    received
}

/// Its error is a sentence for the user.
async fn receive_one(
    agent: &Agent,
    turn: &Turn,
    sent: &Attachment,
    room: usize,
    received: &mut Received,
) -> Result<(), Box<dyn Error>> {
    let (media, name) = (agent.tools.media_folder(&turn.caller())?, text::line(&sent.name, 80));
    let path = download(turn, &media, sent).await.map_err(|why| format!("I could not fetch {name}: {why}."))?;
    let file = agent.tools.open_saved(&path).map_err(|why| format!("I could not open {name}: {why}."))?;
    let seen = media.as_seen(&path);
    let (named, bytes) = (redact::scrub_known(seen), file.size);
    let part = |is_speech, text| Heard::new(Origin::File { path: named.clone(), bytes, is_speech }, text);
    received.parts.push(part(false, String::new()));
    let provenance = turn.state().db.provenance(turn.session());
    if sent.kind != AttachmentKind::Speech {
        provenance.add_strangers_text();
    }
    // Its links are taken now, since the model can change the file. A running command may have done so already.
    let is_untouched = !agent.tools.is_running_commands();
    let learn_from = |text: &str| is_untouched.then(|| provenance.learn_from(text, Source::Link));
    let saved = |why: &str| format!("{why} It is saved as {seen}.");
    let read = match (sent.kind, file.format) {
        _ if file.can_be_shown() => {
            received.pictures.push(AttachedFile {
                path,
                bytes: file.size,
                presentation: Presentation::Shown,
                file: Some(file),
            });
            return Ok(());
        }
        (kind, format) if kind == AttachmentKind::Photo || format.is_picture() => {
            return Err(saved(&format!("I cannot look at {name}, which is damaged or over 3.7 MB.")).into());
        }
        (AttachmentKind::Speech, _) | (AttachmentKind::Document, Format::Ogg | Format::Mp3) => {
            let Some(model) = turn.state().settings().media.transcription_model.clone() else {
                super::itself::offer_hearing(turn, sent).then_some(()).ok_or(DEAF)?;
                received.parts.extend(Heard::context("[You cannot hear it yet. The owner has been offered ways to.]"));
                received.put_off += 1;
                return Ok(());
            };
            match turn.perform(&model, Task::Transcribe(file)).await {
                Ok(words) if words.is_empty() => return Err("I heard no words in that recording.".into()),
                heard => {
                    part(true, text::clip(&heard.map_err(|why| format!("I could not listen to that. {why}"))?, room))
                }
            }
        }
        _ if file.may_be_document() => match agent.tools.read_document(Some(turn), file, Lines::from_start(room)).await
        {
            Err(DocumentError::NotADocument) => return Ok(()),
            text => {
                let text = text.map_err(|why| format!("I could not read {name}. {why}"))?;
                learn_from(&text);
                part(false, text)
            }
        },
        (AttachmentKind::Video, _) => return Err(format!("I cannot watch videos. This one is saved as {seen}.").into()),
        _ => {
            let mut start = Vec::new();
            if file.reader().take(SEARCHED_BYTES).read_to_end(&mut start).is_ok() {
                learn_from(&text::decode(&start));
            }
            return Ok(());
        }
    };
    received.parts.pop();
    received.parts.push(read);
    Ok(())
}

/// The file's path in the workspace. Dropping the future closes the connection, and leaves no part of the file.
async fn download(turn: &Turn, media: &MediaFolder, sent: &Attachment) -> Result<String, Fault> {
    let (channels, from) = (&turn.state().channels, turn.head().caller.address.channel);
    // What came through the port was saved as it came.
    if from.is_console() || from == ChannelId::Page {
        return Ok(sent.handle.clone());
    }
    let cancel = Cancel::default();
    let _guard = cancel.on_drop();
    let mut tries = 0;
    loop {
        channels.get(from).ok_or(Fault::Refused("its chat is no longer connected".to_owned()))?;
        let sink = media.inbox(&sent.name, &sent.handle).map_err(|why| Fault::Refused(why.to_string()))?;
        let (handle, cancel) = (sent.handle.clone(), cancel.clone());
        let fetched = channels.call(from, move |channel| {
            let mut source = Watched { source: channel.download(&handle, &cancel)?, broke: false };
            sink(&mut source).map_err(|why| why.to_string()).map_err(if source.broke {
                Fault::Unavailable
            } else {
                Fault::Refused
            })
        });
        tries += 1;
        let pause = match fetched.await {
            Err(Fault::Wait(wait)) if tries < DOWNLOAD_TRIES && wait < Duration::from_secs(300) => wait,
            Err(Fault::Unavailable(_) | Fault::Doubtful(_)) if tries < DOWNLOAD_TRIES => backoff(tries),
            ended => return ended,
        };
        tokio::time::sleep(pause).await;
    }
}

/// Tells a broken download, which is worth another try, from a full disk.
struct Watched {
    source: Box<dyn Read>,
    broke: bool,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.source.read(buffer).inspect_err(|_| self.broke = true)
    }
}

/// Why the model did not see pictures of this turn.
pub fn unseen(turn: &[Message]) -> Option<&str> {
    let attached =
        turn.iter().filter_map(|it| if let Message::Attached(pictures) = it { Some(pictures) } else { None });
    attached.flatten().find_map(|picture| {
        if let Presentation::Unseen(why) = &picture.presentation { Some(why.as_str()) } else { None }
    })
}
