//! The `nodes` tool's actions on OpenClaw's apps: which command each is, which ask first, and what becomes of the answer.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{GRACE, NodeError, Paired, choose, room};
use crate::tools::{Approval, Call, Failure, Outcome, Plan, Wording, as_lines, media, untrusted};
use crate::types::arguments::{self, JsonText, arguments, choices, given};
use crate::types::{Permit, text};

const RULE: &str = "the rule for what is private on a device";
const LONGEST_MS: u64 = 60_000;
const MOST_PHOTOS: u64 = 20;

pub const DESCRIPTION: &str = "Use the owner's phones and other devices. status lists them, with what each can do. \
    Photos and clips are saved as files: read looks at one, and message sends it. facing: front, back or both. \
    notificationAction: open, dismiss or reply.";
/// The parameters that the model is shown once an app is paired.
pub const SHOWN: &[&str] = &[
    "action",
    "node",
    "title",
    "body",
    "facing",
    "durationMs",
    "limit",
    "notificationKey",
    "notificationAction",
    "notificationReplyText",
    "invokeCommand",
    "invokeParamsJson",
];

choices! {
    pub enum Action {
        Status = "status" | "describe" | "list",
        Notify = "notify",
        CameraList = "camera_list",
        CameraSnap = "camera_snap",
        CameraClip = "camera_clip",
        PhotosLatest = "photos_latest",
        ScreenSnapshot = "screen_snapshot",
        ScreenRecord = "screen_record",
        LocationGet = "location_get",
        NotificationsList = "notifications_list",
        ActOnNotification = "notifications_action",
        DeviceStatus = "device_status",
        DeviceInfo = "device_info",
        DevicePermissions = "device_permissions",
        DeviceHealth = "device_health",
        Invoke = "invoke",
    } rare { Pair = "pending" | "approve" | "reject" }
}

arguments! {
    pub struct UseNodes {} rare {
        pub action: Option<Action>,
        node: Option<String>,
        title: Option<String>,
        body: Option<String>,
        sound: Option<String>,
        priority: Option<String>,
        delivery: Option<String>,
        facing: Option<String>,
        device_id: Option<String>,
        max_width: Option<u64>,
        quality: Option<f64>,
        delay_ms: Option<u64>,
        limit: Option<u64>,
        duration: Option<String>,
        duration_ms: Option<u64>,
        include_audio: Option<bool>,
        fps: Option<f64>,
        screen_index: Option<u64>,
        max_age_ms: Option<u64>,
        location_timeout_ms: Option<u64>,
        desired_accuracy: Option<String>,
        notification_key: Option<String>,
        notification_action: Option<String>,
        notification_reply_text: Option<String>,
        invoke_command: Option<String>,
        invoke_params_json: Option<JsonText>,
    }
}

/// An app's commands that have an action, with its name.
const ACTIONS: [(Action, &str, &str); 14] = [
    (Action::Notify, "system.notify", "notify"),
    (Action::CameraList, "camera.list", "camera_list"),
    (Action::CameraSnap, "camera.snap", "camera_snap"),
    (Action::CameraClip, "camera.clip", "camera_clip"),
    (Action::PhotosLatest, "photos.latest", "photos_latest"),
    (Action::ScreenSnapshot, "screen.snapshot", "screen_snapshot"),
    (Action::ScreenRecord, "screen.record", "screen_record"),
    (Action::LocationGet, "location.get", "location_get"),
    (Action::NotificationsList, "notifications.list", "notifications_list"),
    (Action::ActOnNotification, "notifications.actions", "notifications_action"),
    (Action::DeviceStatus, "device.status", "device_status"),
    (Action::DeviceInfo, "device.info", "device_info"),
    (Action::DevicePermissions, "device.permissions", "device_permissions"),
    (Action::DeviceHealth, "device.health", "device_health"),
];

/// Those that `invoke` can name, with words to follow "May I". None runs a program or works a screen, since an app has
/// no sandbox.
const INVOKABLE: [(&str, &str); 14] = [
    ("contacts.search", "search the contacts"),
    ("contacts.add", "add this contact"),
    ("calendar.events", "read the calendar"),
    ("calendar.add", "add this to the calendar"),
    ("reminders.list", "read the reminders"),
    ("reminders.add", "add this reminder"),
    ("callLog.search", "search the calls"),
    ("sms.search", "search the text messages"),
    ("sms.send", "send this text message"),
    ("motion.activity", "read how you have moved"),
    ("motion.pedometer", "read your steps"),
    ("health.summary", "read your health data"),
    ("device.apps", "list the apps"),
    ("system.which", "look for these programs"),
];

/// Of the commands that an app declares, those that can be used, between spaces. So its own words get no further.
pub fn usable_commands(declared: &[String]) -> String {
    let known = ACTIONS.iter().map(|it| it.1).chain(INVOKABLE.iter().map(|it| it.0));
    known.filter(|known| declared.iter().any(|it| it == known)).collect::<Vec<_>>().join(" ")
}

/// Those commands, as the model must ask for them.
pub fn abilities(commands: &str) -> String {
    let named = commands.split_whitespace().map(|command| match ACTIONS.iter().find(|it| it.1 == command) {
        Some((_, _, action)) => (*action).to_owned(),
        None => format!("invoke {command}"),
    });
    Some(named.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty()).unwrap_or("nothing for now".to_owned())
}

/// An action, as an app is to be asked for it.
#[derive(Default)]
struct Invocation {
    command: &'static str,
    /// Of each request that it takes.
    params: Vec<Value>,
    /// How long it takes by its nature.
    milliseconds: u64,
    /// What the owner must allow, to follow "May I" and to come before "on" and the device. Empty if it is not private.
    deed: String,
    /// What the model chose, if the owner must read that.
    shown: String,
    /// What "Always" lets the model use, if that is offered.
    part: Option<&'static str>,
}

pub fn plan<'a>(request: UseNodes, action: Action, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let apps: Vec<_> = call.tools.nodes.paired()?.into_iter().filter(|node| node.app_since.is_some()).collect();
    let Paired { name, app_since } = choose(given(&request.node), apps, "device")?;
    let Invocation { command, params, milliseconds, deed, shown, part } = request.invocation(action)?;
    let commands = call.tools.nodes.about(&name).ok_or_else(|| NodeError::NotConnected(name.clone()))?;
    if !text::has_word(&commands, command) {
        let abilities = abilities(&commands);
        return Err(format!("{name} does not offer that, or it is switched off there. It offers: {abilities}.").into());
    }
    let approval = (!deed.is_empty()).then(|| {
        let mut wording = Wording::new(&format!("May I {deed} on {name}?"), &shown);
        // The time keeps it from a later device of the same name.
        let paired = app_since.unwrap_or_default().display(&call.settings.timezone);
        let permit = part
            .map_or_else(|| call.permit(), |part| Permit::any_call(&format!("the {part} of {name}, paired {paired}")));
        wording.always = format!("\"Always\" lets me and my jobs use its {} without asking.", part.unwrap_or_default());
        let approval = Approval::new(permit, RULE).rememberable(part.is_some()).worded(wording);
        approval.showing(&format!("{} {}", call.name, call.arguments))
    });
    let patience = GRACE + Duration::from_millis(milliseconds);
    let work = async move {
        let mut results = Vec::new();
        for params in params {
            let sent = call.tools.nodes.send(&name, command, params.to_string(), room(call), patience)?;
            let (failed, said) = sent.result().await.ok_or_else(|| NodeError::Lost(name.clone()))?;
            results.push(match (failed, action) {
                (false, Action::Notify) => format!("{name} has taken the notification."),
                (false, _) => read_answer(call, said).await?,
                (true, _) => {
                    results.push(format!("{name} did not do it:\n{}", fenced(call, &said)));
                    return Err(results.join("\n").into());
                }
            });
        }
        Ok(results.join("\n"))
    };
    let only_reads = matches!(action, Action::LocationGet | Action::NotificationsList | Action::CameraList);
    let effects = !only_reads && !command.starts_with("device.");
    Ok(Plan { approval: approval.and_then(|it| it.unless_allowed(call)), effects, work: Box::pin(work) })
}

impl UseNodes {
    fn invocation(&self, action: Action) -> Result<Invocation, Failure> {
        let command = ACTIONS.iter().find(|it| it.0 == action).map_or("", |it| it.1);
        let plain =
            |pairs: &[(&str, Value)]| Invocation { command, params: vec![object(pairs)], ..Invocation::default() };
        let private = |deed: &str, part, invocation| Invocation { deed: deed.to_owned(), part, ..invocation };
        let word = |text| Value::from(given(text));
        let (width, quality) =
            (("maxWidth", self.max_width.unwrap_or(1600).into()), self.quality.unwrap_or(0.85).min(1.0));
        let (quality, screen) = (("quality", quality.into()), ("screenIndex", self.screen_index.unwrap_or(0).into()));
        Ok(match action {
            Action::Notify if given(&self.title).or(given(&self.body)).is_none() => {
                return Err("Give a `title`, a `body` or both.".into());
            }
            Action::Notify => plain(&[
                ("title", given(&self.title).unwrap_or_default().into()),
                ("body", given(&self.body).unwrap_or_default().into()),
                ("sound", word(&self.sound)),
                ("priority", one_of("priority", &self.priority, "passive active timeSensitive")?.into()),
                ("delivery", one_of("delivery", &self.delivery, "system overlay auto")?.into()),
            ]),
            Action::CameraSnap => {
                let delay = self.delay_ms.map(|delay| delay.min(10_000));
                let (sides, deed): (&[&str], _) = match one_of("facing", &self.facing, "front back both")? {
                    Some("both") => (&["front", "back"], "take a photo with each camera"),
                    Some("back") => (&["back"], "take a photo with the back camera"),
                    _ => (&["front"], "take a photo with the front camera"),
                };
                let deed = if given(&self.device_id).is_some() { "take a photo with a camera" } else { deed };
                let snap = |side: &&str| {
                    let (facing, format, camera) =
                        (("facing", (*side).into()), ("format", "jpg".into()), word(&self.device_id));
                    object(&[
                        facing,
                        format,
                        width.clone(),
                        quality.clone(),
                        ("delayMs", delay.into()),
                        ("deviceId", camera),
                    ])
                };
                let (params, milliseconds) = (sides.iter().map(snap).collect(), delay.unwrap_or(0));
                private(deed, Some("camera for photos"), Invocation { params, milliseconds, ..plain(&[]) })
            }
            Action::CameraClip | Action::ScreenRecord => {
                let (is_camera, has_sound) = (action == Action::CameraClip, self.include_audio.unwrap_or(true));
                let milliseconds = self.length(if is_camera { 3000 } else { 10_000 })?;
                let side = one_of("facing", &self.facing, "front back")?.unwrap_or("front");
                let (what, first, second) = match is_camera {
                    true => ("film", ("facing", side.into()), ("deviceId", word(&self.device_id))),
                    false => ("record the screen", screen, ("fps", self.fps.unwrap_or(10.0).into())),
                };
                let (sound, seconds) = (if has_sound { "with" } else { "without" }, milliseconds.div_ceil(1000));
                let (length, audio) = (("durationMs", milliseconds.into()), ("includeAudio", has_sound.into()));
                let invocation =
                    Invocation { milliseconds, ..plain(&[first, second, length, audio, ("format", "mp4".into())]) };
                private(&format!("{what} for {seconds} s, {sound} sound,"), None, invocation)
            }
            Action::PhotosLatest => {
                let count = self.limit.unwrap_or(1).clamp(1, MOST_PHOTOS);
                let deed = if count == 1 {
                    "copy the newest photo".to_owned()
                } else {
                    format!("copy the {count} newest photos")
                };
                private(&deed, None, plain(&[("limit", count.into()), width, quality]))
            }
            Action::ScreenSnapshot => private("take a picture of the screen", None, plain(&[screen, width])),
            Action::LocationGet => {
                let milliseconds = self.location_timeout_ms.unwrap_or(10_000).min(LONGEST_MS);
                let accuracy = one_of("desiredAccuracy", &self.desired_accuracy, "coarse balanced precise")?;
                let (age, wait) = (("maxAgeMs", self.max_age_ms.into()), ("timeoutMs", milliseconds.into()));
                let invocation =
                    Invocation { milliseconds, ..plain(&[age, wait, ("desiredAccuracy", accuracy.into())]) };
                private("look up the location", Some("location"), invocation)
            }
            Action::NotificationsList => private("read the notifications", Some("list of notifications"), plain(&[])),
            Action::ActOnNotification => {
                let key = given(&self.notification_key).ok_or("Give `notificationKey`, from notifications_list.")?;
                let verb = one_of("notificationAction", &self.notification_action, "open dismiss reply")?;
                let reply = given(&self.notification_reply_text).filter(|_| verb == Some("reply"));
                let deed = match (verb, reply) {
                    (Some("open"), _) => "open this notification",
                    (Some("dismiss"), _) => "dismiss this notification",
                    (_, Some(_)) => "send this reply, as you, to a notification",
                    _ => return Err("Give `notificationAction`, and for a reply `notificationReplyText`.".into()),
                };
                let shown = as_lines(&object(&[("notification", key.into()), ("reply", reply.into())]));
                let invocation = plain(&[("key", key.into()), ("action", verb.into()), ("replyText", reply.into())]);
                private(deed, None, Invocation { shown, ..invocation })
            }
            Action::Invoke => {
                let named = given(&self.invoke_command).unwrap_or_default();
                if let Some((_, _, action)) = ACTIONS.iter().find(|it| it.1 == named) {
                    return Err(format!("For that, use the action {action}.").into());
                }
                let unknown = "`invokeCommand` must be one that status lists. No app runs programs for you.";
                let (command, deed) = INVOKABLE.iter().find(|it| it.0 == named).ok_or(unknown)?;
                let params = arguments::parse(self.invoke_params_json.as_ref().map_or("", |it| &it.0))?;
                private(
                    deed,
                    None,
                    Invocation { command, shown: as_lines(&params), params: vec![params], ..plain(&[]) },
                )
            }
            _ => plain(&[]),
        })
    }

    fn length(&self, usual: u64) -> Result<u64, Failure> {
        let spelled = given(&self.duration)
            .map(|it| it.parse().ok().or(crate::config::duration(it).map(|it| it.as_millis() as u64)));
        let length = self.duration_ms.map(Some).or(spelled).unwrap_or(Some(usual));
        Ok(length.filter(|it| (1..=LONGEST_MS).contains(it)).ok_or("`durationMs` must be from 1 to 60000.")?)
    }
}

fn object(pairs: &[(&str, Value)]) -> Value {
    let mut object = Map::new();
    for (name, value) in pairs.iter().filter(|(_, value)| !value.is_null()) {
        object.insert((*name).to_owned(), value.clone());
    }
    object.into()
}

fn one_of<'a>(name: &str, value: &Option<String>, words: &'a str) -> Result<Option<&'a str>, Failure> {
    let Some(value) = given(value) else { return Ok(None) };
    let wrong = || format!("`{name}` must be one of {}.", words.replace(' ', ", "));
    Ok(Some(words.split(' ').find(|word| word.eq_ignore_ascii_case(value)).ok_or_else(wrong)?))
}

/// Pictures and clips become files. An address in their place is not fetched.
async fn read_answer(call: &Call<'_>, said: String) -> Outcome {
    let Ok(mut answer) = serde_json::from_str::<Value>(&said) else { return Ok(fenced(call, &said)) };
    drop(said);
    let mut saved = save(call, &mut answer).await?;
    let photos = answer.get_mut("photos").and_then(Value::as_array_mut);
    for photo in photos.into_iter().flatten().take(MOST_PHOTOS as usize) {
        saved += &save(call, photo).await?;
    }
    Ok(saved + &fenced(call, &answer.to_string()))
}

/// Takes the file out of `holder`, if it has one, and gives a line that says where it is now.
async fn save(call: &Call<'_>, holder: &mut Value) -> Outcome {
    let Some(Value::String(base64)) = holder.as_object_mut().and_then(|it| it.remove("base64")) else {
        return Ok(String::new());
    };
    let media_type = match holder["format"].as_str().unwrap_or_default().to_ascii_lowercase().as_str() {
        "jpg" | "jpeg" => "image/jpg",
        "png" => "image/png",
        "mp4" => "video/mp4",
        _ => return Err("The device sent a file that it calls neither JPEG, PNG nor MP4, so it was not kept.".into()),
    };
    Ok(media::capture(call, media_type, &base64).await? + "\n")
}

/// Whatever a device says is a stranger's text: anyone can put a notification or a sign before it.
fn fenced(call: &Call, said: &str) -> String {
    call.provenance().add_strangers_text();
    untrusted::wrap(text::head(said, 2 * room(call)), room(call))
}
