//! The unprivileged side of an update: streams a bundle to root's installer, which trusts nothing in it.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use super::install::Verdict;
use super::{Device, UpdateError, about};
use crate::net::{Cancel, Client, Method, Request, Response};

const SILENCE: Duration = Duration::from_secs(120);
const MOST_REDIRECTS: usize = 5;

pub enum Origin {
    Url(String),
    File(PathBuf),
}

impl Origin {
    pub fn new(place: Option<&str>) -> Result<Origin, UpdateError> {
        let place = place.ok_or(UpdateError::NoBundleNamed)?;
        Ok(if is_url(place) { Origin::Url(place.into()) } else { Origin::File(place.into()) })
    }

    fn open(&self, client: &Client, cancel: &Cancel) -> Result<Box<dyn Read>, UpdateError> {
        match self {
            Origin::File(path) => Ok(Box::new(File::open(path).map_err(about(path))?)),
            Origin::Url(url) => Ok(Box::new(download(url, client, cancel)?)),
        }
    }
}

/// Release pages redirect to their storage. That is safe to follow: nothing secret is sent, and the bundle is signed.
fn download(url: &str, client: &Client, cancel: &Cancel) -> Result<Response, UpdateError> {
    let mut url = url.to_owned();
    for _ in 0..=MOST_REDIRECTS {
        let request = Request { method: Method::Get, url: &url, headers: &[], body: &[], silence: SILENCE };
        let response = client.send(&request, cancel)?;
        url = match (response.status, response.header("location")) {
            (200, _) => return Ok(response),
            (300..400, Some(place)) if is_url(place) => place.to_owned(),
            (300..400, Some(path)) if path.starts_with('/') => {
                url.split('/').take(3).collect::<Vec<_>>().join("/") + path
            }
            (status, _) => return Err(UpdateError::Status(status)),
        };
    }
    Err(UpdateError::Redirects)
}

fn is_url(place: &str) -> bool {
    place.starts_with("http://") || place.starts_with("https://")
}

/// What the owner is told of an outcome of `submit`.
pub fn describe_update(outcome: &Result<String, UpdateError>) -> String {
    match outcome {
        Ok(version) => format!("Version {version} is installed. I am restarting to try it, and will report back."),
        Err(error) => format!("The update was not installed: {}.", error.to_string().trim_end_matches('.')),
    }
}

/// Blocks until the bundle is installed or refused, and gives its version.
pub fn submit(device: &Device, origin: &Origin, client: &Client, cancel: &Cancel) -> Result<String, UpdateError> {
    let mut installer =
        UnixStream::connect(device.path("run/peaclaw-update.sock")).map_err(|error| match error.kind() {
            ErrorKind::NotFound => UpdateError::NoInstaller,
            ErrorKind::PermissionDenied => UpdateError::Forbidden,
            _ => UpdateError::Unreachable(error),
        })?;
    let mut bundle = origin.open(client, cancel)?;
    let mut piece = vec![0; 64 * 1024];
    loop {
        let length = bundle.read(&mut piece).map_err(UpdateError::BrokenOff)?;
        // A failed write means that the installer has made up its mind.
        if length == 0 || installer.write_all(&piece[..length]).is_err() {
            break;
        }
    }
    let mut line = String::new();
    let _ = installer.shutdown(Shutdown::Write);
    let mut answer = BufReader::new(installer.take(4096));
    let _ = answer.read_line(&mut line);
    match serde_json::from_str(&line) {
        Ok(Verdict::Installed { version }) => Ok(version),
        Ok(Verdict::Refused { reason }) => {
            // The installer takes no other bundle until it has hung up.
            let _ = answer.read_line(&mut line);
            Err(UpdateError::Refused(reason))
        }
        Err(_) => Err(UpdateError::NoAnswer),
    }
}
