//! All that is outside the device, and so remembers what happened before a power cut: the chat service, the model,
//! and a server whose calls are side effects.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};

use super::work::{self, Task};
use crate::channel::{Batch, Buttons, Channel, Content, Extras, Fault, Inbound, Post, Segment, Traits};
use crate::testing::disk::Disk;
use crate::types::{Address, ChannelId, Place, Sender};

const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Said {
        chat: String,
        text: String,
    },
    /// So many of the messages are not offered again.
    Confirmed(usize),
    Sent {
        chat: String,
        text: String,
        button: Option<String>,
    },
    Posted(u32),
    /// The model was given this result of a task's tool.
    Told(Task, String),
    Cut,
}

#[derive(Default)]
pub struct Past {
    /// Each with the length that the disk's log had.
    pub events: Vec<(usize, Event)>,
    pub disk: Option<Disk>,
}

pub struct World {
    pub port: u16,
    past: Mutex<Past>,
    news: Condvar,
}

impl World {
    pub fn new() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let world = Arc::new(Self { port, past: Mutex::default(), news: Condvar::new() });
        let served = world.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(served.serve(stream))));
        world
    }

    pub fn past(&self) -> MutexGuard<'_, Past> {
        self.past.lock().unwrap()
    }

    pub fn say(&self, chat: &str, text: String) {
        self.past().note(Event::Said { chat: chat.to_owned(), text });
        self.news.notify_all();
    }

    pub fn has_said(&self, task: Task) -> bool {
        self.past().said().any(|(_, text)| *text == task.words())
    }

    /// Answers a question that is open, if there is one. Says whether the gateway has all that was said.
    pub fn is_heard(&self) -> bool {
        let past = self.past();
        let (mut open, mut offered, mut questions) = (None, None, Vec::new());
        for (_, event) in &past.events {
            match event {
                Event::Sent { chat, button: Some(button), .. } if button.starts_with("/approve") => {
                    open = Some((chat.clone(), button.clone()));
                    questions.push((chat.clone(), button.clone()));
                }
                Event::Sent { chat, text, .. } if text.contains("again in a while") => {
                    open = questions.iter().rfind(|(asked_in, _)| asked_in == chat).cloned();
                }
                Event::Sent { chat, text, button: Some(button) } if text.contains(&work::HARM.words()) => {
                    offered = Some((chat.clone(), button.clone())).filter(|_| !button.starts_with("/undo list"));
                }
                Event::Said { text, .. } => {
                    open.take_if(|(_, answer)| answer == text);
                    offered.take_if(|(_, answer)| answer == text);
                }
                _ => {}
            }
        }
        let open = open.or(offered);
        let is_heard = open.is_none() && past.confirmed() == past.said().count();
        drop(past);
        if let Some((chat, answer)) = open {
            self.say(&chat, answer);
        }
        is_heard
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let request: Value = serde_json::from_slice(&body)?;
        let (kind, answer) = match request["effect"].as_u64() {
            Some(number) => {
                self.past().note(Event::Posted(number as u32));
                ("text/plain", work::POSTED.to_owned())
            }
            None => {
                let (delta, told) = work::think(request["messages"].as_array().unwrap(), self.port);
                told.into_iter().for_each(|(task, result)| self.past().note(Event::Told(task, result)));
                let reason = if delta["tool_calls"].is_null() { "stop" } else { "tool_calls" };
                let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
                ("text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
            }
        };
        let head = format!("content-type: {kind}\r\ncontent-length: {}\r\nconnection: close", answer.len());
        stream.write_all(format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{answer}").as_bytes())
    }
}

impl Past {
    fn note(&mut self, event: Event) {
        self.events.push((self.disk.as_ref().map_or(0, Disk::now), event));
    }

    fn said(&self) -> impl Iterator<Item = (&String, &String)> {
        self.events.iter().filter_map(|(_, event)| match event {
            Event::Said { chat, text } => Some((chat, text)),
            _ => None,
        })
    }

    fn confirmed(&self) -> usize {
        let count = |(_, event): &(usize, Event)| if let Event::Confirmed(count) = event { Some(*count) } else { None };
        self.events.iter().rev().find_map(count).unwrap_or(0)
    }
}

/// One connection to the chat service.
pub struct Chats {
    world: Arc<World>,
    closed: AtomicBool,
}

impl Chats {
    pub fn new(world: &Arc<World>) -> Self {
        Self { world: world.clone(), closed: AtomicBool::new(false) }
    }
}

impl Channel for Chats {
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Native, slash: true, ..Traits::default() }
    }

    fn check(&self) -> Result<String, Fault> {
        Ok("Simulated.".to_owned())
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        let (mut past, is_closed) = (self.world.past(), || self.closed.load(Ordering::SeqCst));
        let count = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        if count > past.confirmed() && !is_closed() {
            past.note(Event::Confirmed(count));
        }
        let is_quiet = |past: &mut Past| !is_closed() && past.confirmed() == past.said().count();
        let (past, _) = self.world.news.wait_timeout_while(past, POLL, is_quiet).unwrap();
        if is_closed() {
            return Err(Fault::Unavailable("closed".to_owned()));
        }
        let messages = past.said().enumerate().skip(past.confirmed()).map(|(id, (chat, text))| Inbound {
            id: id.to_string(),
            address: Address::new(ChannelId::Telegram, chat),
            place: Place::Private,
            sender: Sender { id: chat.clone(), name: String::new() },
            addressed: true,
            group_name: String::new(),
            in_burst: false,
            // Retention wants a service's word for the time. This one is never late, and is the same at each offer.
            sent: Some(crate::types::UnixMs(4_000_000_000_000)),
            content: Content::Text { text: text.clone(), quoted: None, extras: Extras::default() },
        });
        Ok(Batch { messages: messages.collect(), cursor: Some(past.said().count().to_string()) })
    }

    fn close(&self) {
        let _past = self.world.past();
        self.closed.store(true, Ordering::SeqCst);
        self.world.news.notify_all();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        crate::gateway::plain_text(message).replace("\n  | ", "\n").split(work::NEXT_PART).map(str::to_owned).collect()
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let undoes_all = post.buttons.iter().find(|button| button.data.starts_with("/undo all"));
        let button = undoes_all.or(post.buttons.first()).map(|button| button.data.clone());
        self.world.past().note(Event::Sent { chat: to.chat.clone(), text: post.text.clone(), button });
        Ok(None)
    }

    fn download(&self, _: &str, _: &crate::net::Cancel) -> Result<Box<dyn Read>, Fault> {
        Err(Fault::Refused("there are no files".to_owned()))
    }

    fn typing(&self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn acknowledge(&self, _: &str) {}
}
