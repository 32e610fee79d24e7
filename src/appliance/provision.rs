//! Runs as root at every start: takes in what the boot partition says, and sets the system up from it.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::symlink;

use super::answers::{Answers, Field};
use super::boot_partition::BootPartition;
use super::settings::Unusable;
use super::{Device, FileError, ProvisionError, about, boot_file, imager, restore, save, settings, status, wifi};
use crate::config::{Document, Source};
use crate::types::text;

const ANSWERS: &str = "answers.json";
const HEADING: &str = "# Rewritten, without comments, when the boot partition gives a new setting.";
const MOST_PROBLEMS: usize = 30;

const RICH_TEXT: &str = "it is rich text. In TextEdit choose Format > Make Plain Text, then save as peaclaw.txt";
const IMAGERS_SCRIPT: &str =
    "Imager's settings are not read in this form. Give them in peaclaw.txt, and delete this file";

/// Mistakes in the owner's files are not failures: they go to the status file, and the rest is applied.
pub fn provision(device: &Device) -> Result<(), ProvisionError> {
    let old = kept_answers(device);
    let mut intake = Intake {
        device,
        boot: BootPartition::of(device),
        answers: old.clone(),
        given: Vec::new(),
        problems: Vec::new(),
        to_erase: Vec::new(),
    };
    intake.read_answers();
    if intake.names_a_network_anew(&old) {
        wifi::forget_added(device);
    }
    // The network comes first, since it needs no disk.
    let prepared = prepare_system(device, &intake.answers);
    let restored = restore::restore(device, intake.answers.get(Field::BackupPassphrase));
    intake.problems.extend(restored.err().map(|error| error.to_string()));
    let stored = intake.store(&intake.with_what_a_backup_brought(old));
    let prepared = prepared.and(answer_to_name(device, &intake.answers));
    let outcome = prepared.map_err(ProvisionError::File).and(stored);

    let mut problems = intake.problems;
    problems.truncate(MOST_PROBLEMS);
    problems.extend(outcome.as_ref().err().map(ToString::to_string));
    status::note_problems(device, &problems)?;
    outcome
}

pub fn kept_answers(device: &Device) -> Answers {
    Answers::from_json(&fs::read_to_string(device.state(ANSWERS)).unwrap_or_default())
}

struct Intake<'a> {
    device: &'a Device,
    boot: BootPartition,
    answers: Answers,
    given: Vec<Field>,
    problems: Vec<String>,
    /// Files whose secrets were taken in, and the text that is left of each.
    to_erase: Vec<(String, String)>,
}

impl Intake<'_> {
    fn names_a_network_anew(&self, old: &Answers) -> bool {
        let is_retyped = self.given.contains(&Field::WifiPassword) && self.answers.get(Field::WifiPassword).is_some();
        self.answers.get(Field::WifiName).is_some_and(|name| is_retyped || Some(name) != old.get(Field::WifiName))
    }

    /// So that the boot file replaces or forgets it, as it would an earlier answer.
    fn with_what_a_backup_brought(&self, mut old: Answers) -> Answers {
        let brought = restore::answers_brought(self.device);
        for &field in &self.given {
            if let (None, Some(answer)) = (old.get(field), brought.get(field)) {
                old.set(field, answer).ok();
            }
        }
        old
    }

    fn complain(&mut self, file: &str, problems: impl IntoIterator<Item = impl Display>) {
        self.problems.extend(problems.into_iter().map(|problem| format!("{file}: {problem}")));
    }

    /// The name and text of each file that `name` stands for.
    fn files(&mut self, name: &str) -> Vec<(String, String)> {
        let mut files = Vec::new();
        for file in self.boot.find(name) {
            match self.boot.read(&file) {
                Ok(text) => files.push((file, text)),
                Err(problem) => self.complain(&file, [problem.to_string()]),
            }
        }
        files
    }

    fn refuse(&mut self, name: &str, problem: &str) {
        for file in self.boot.find(name) {
            self.complain(&file, [problem.to_owned()]);
        }
    }

    fn read_imagers_files(&mut self) {
        self.refuse("firstrun.sh", IMAGERS_SCRIPT);
        for (file, text) in self.files("rpi-preseed.toml") {
            let problems = imager::read(&text, &mut self.answers);
            self.complain(&file, problems);
            self.to_erase.push((file, String::new()));
        }
    }

    fn read_answers(&mut self) {
        self.refuse("peaclaw.rtf", RICH_TEXT);
        let is_kit = self.device.is_kit();
        if !is_kit {
            self.read_imagers_files();
        }
        for (file, text) in self.files("peaclaw") {
            let reading = boot_file::read(&text, &mut self.answers);
            for field in [Field::Hostname, Field::SshKey] {
                if is_kit && self.answers.get(field).is_some() {
                    self.answers.forget(field);
                    self.complain(&file, [format!("{} is not used, since Imager sets that here", field.name())]);
                }
            }
            self.given.extend(reading.given);
            self.complain(&file, reading.problems);
            self.to_erase.extend(reading.cleaned.map(|cleaned| (file, cleaned)));
        }
    }

    /// Nothing is erased until it is safe on the data partition. A power cut before that only repeats the work.
    fn store(&mut self, old: &Answers) -> Result<(), ProvisionError> {
        self.write_settings(old)?;
        save(&self.device.state(ANSWERS), &self.answers.to_json(), 0o600)?;
        if self.device.runtime("no-data").exists() {
            return Err(ProvisionError::NoDataPartition);
        }
        if self.to_erase.is_empty() { Ok(()) } else { Ok(self.boot.erase_secrets(&self.to_erase)?) }
    }

    fn write_settings(&mut self, old: &Answers) -> Result<(), FileError> {
        let path = self.device.path("etc/peaclaw/peaclaw.toml");
        let source = Source::new(Some(path.clone()), None);
        let text = fs::read(&path).ok().map(|bytes| text::decode(&bytes));
        let current = || load(&source, text.as_deref().unwrap_or_default());

        let (mut given, mut refused) = (None, Vec::new());
        for (file, text) in self.files("peaclaw.toml") {
            let answers = (&Answers::default(), &self.answers);
            match load(&source, &text).and_then(|base| settings::apply(&source, base, answers, &mut refused)) {
                Ok(document) => {
                    given = Some(document);
                    self.to_erase.push((file, String::new()));
                }
                Err(problem) => self.complain(&file, [format!("it was not used. {problem}")]),
            }
        }
        let changed = || settings::apply(&source, current()?, (old, &self.answers), &mut refused);
        let document = given.map_or_else(changed, Ok);
        self.problems.extend(refused.iter().map(ToString::to_string));
        match document {
            Ok(document) if text.is_some() && current().is_ok_and(|current| current == document) => Ok(()),
            Ok(document) => save(&path, &format!("{HEADING}\n{document}"), 0o640),
            Err(problem) => {
                self.problems.push(format!("the saved settings need a peaclaw.toml to replace them. {problem}"));
                Ok(())
            }
        }
    }
}

fn load(source: &Source, text: &str) -> Result<Document, Unusable> {
    Document::parse(text).ok_or_else(|| {
        let problem = source.parse(text).err().and_then(|error| error.problems.into_iter().next());
        let (line, message) = problem.map(|problem| (problem.line, problem.message)).unwrap_or_default();
        Unusable::Syntax { line: line.unwrap_or(1), message }
    })
}

/// Each of these files switches on the unit that reads it.
fn prepare_system(device: &Device, answers: &Answers) -> Result<(), FileError> {
    let given =
        device.is_kit().then(|| fs::read_to_string(device.path("proc/sys/kernel/hostname")).unwrap_or_default());
    let hostname = given.as_deref().map(str::trim).or(answers.get(Field::Hostname)).unwrap_or("peaclaw");
    for (name, text) in [
        ("hostname", Some(hostname.to_owned())),
        ("wifi.conf", wifi::supplicant_settings(answers, &wifi::added(device))),
        ("authorized_keys", answers.get(Field::SshKey).map(|keys| format!("{keys}\n"))),
    ] {
        text.map_or(Ok(()), |text| save(&device.runtime(name), &text, 0o600))?;
    }
    if device.is_kit() {
        return Ok(());
    }
    let link = device.runtime("localtime");
    let zone = format!("/usr/share/zoneinfo/{}", answers.get(Field::Timezone).unwrap_or("UTC"));
    let _ = fs::remove_file(&link);
    symlink(zone, &link).map_err(about(&link))
}

/// The page and SSH are then found at peaclaw.local. Answering to that name opens a port, so it is otherwise off.
fn answer_to_name(device: &Device, answers: &Answers) -> Result<(), FileError> {
    let has_page = [answers, &restore::answers_brought(device)].iter().any(|it| it.get(Field::PagePassword).is_some());
    if !device.is_kit() && (has_page || answers.get(Field::SshKey).is_some()) {
        for (folder, section) in [("resolved.conf.d", "Resolve"), ("network/50-dhcp.network.d", "Network")] {
            let path = device.path(&format!("run/systemd/{folder}/local-name.conf"));
            save(&path, &format!("[{section}]\nMulticastDNS=yes\n"), 0o644)?;
        }
    }
    Ok(())
}
