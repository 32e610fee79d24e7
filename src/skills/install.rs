//! Changing the installed skills. A candidate is reviewed, set down as an offer where the model cannot reach it, and
//! moved into place when an owner accepts. Nothing is ever run.

use std::fmt::{self, Write};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::bundle::{self, Bundle};
use super::passed_over::Gist;
use super::sources::MANIFEST_BYTES;
use super::{Library, MANIFEST, Manifest, ManifestError, Skill, SkillError, Source, gates, scan, slug};
use crate::config::Settings;
use crate::host::disk;
use crate::types::{UnixMs, text};

/// In an offer's folder, and so in an installed skill's. No bundle can hold it, since it is hidden.
const RECEIPT: &str = ".peaclaw.json";
const MAX_OFFERS: usize = 5;
/// Nobody reads more than this in a chat.
const MAX_SHOWN: usize = 16 * 1024;
const LISTED_FILES: usize = 15;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Registry {
        name: String,
        version: String,
    },
    Path(String),
    /// Written by the model, or kept where it can write.
    Assistant,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Registry { name, version } => write!(f, "the registry, {name} {version}"),
            Self::Path(path) => f.write_str(path),
            Self::Assistant => f.write_str("the assistant"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub name: String,
    pub origin: Origin,
    agent: String,
    at: UnixMs,
    /// Of what the assistant wrote.
    pub gist: Option<Gist>,
}

/// A skill that could be installed, as an owner should see it.
pub struct Candidate {
    bundle: Bundle,
    receipt: Receipt,
    pub summary: String,
    /// For what the assistant wrote, every new and changed file in full.
    pub files: Vec<(String, String)>,
    /// By our own scan.
    pub dangerous: bool,
    /// By the registry's review, which flags much that is harmless.
    pub suspicious: bool,
}

impl Candidate {
    /// `None` if just this is installed already. `unnamed` is the name of a skill that gives none.
    pub fn review(
        settings: &Settings,
        bundle: Bundle,
        origin: Origin,
        unnamed: &str,
    ) -> Result<Option<Self>, SkillError> {
        let text = bundle.0.get(MANIFEST).filter(|text| text.len() <= MANIFEST_BYTES);
        let manifest = Manifest::parse(text.ok_or(ManifestError::TooLarge)?, &slug(unnamed))?;
        let name = &manifest.name;
        if slug(name).is_empty() {
            return Err(SkillError::Nameless);
        }
        let library = Library::load(settings);
        let rivals = library.rivals(name);
        if let Some(rival) = rivals.iter().find(|rival| rival.source == Source::Personal) {
            return Err(SkillError::Overridden(rival.folder.clone()));
        }
        // Only what an owner has vouched for may go unshown.
        let known = rivals.iter().find(|rival| !rival.source.model_can_write());
        let before = known.and_then(|skill| skill.bundle().ok()).unwrap_or_default();
        if before == bundle && rivals.first().is_some_and(|skill| skill.source == Source::Installed) {
            return Ok(None);
        }

        let mut summary = format!("{name}: {}\nFrom {origin}", text::line(&manifest.description, 300));
        for rival in &rivals {
            let whence = self::origin(rival).map(|origin| format!(", from {origin}")).unwrap_or_default();
            let _ = write!(summary, "\nReplaces the {} skill {}{whence}", rival.source.name(), rival.manifest.name);
        }
        let changed: Vec<_> = bundle.0.iter().filter(|(path, bytes)| before.0.get(*path) != Some(bytes)).collect();
        summary += &listed("Writes", changed.iter().map(|(path, _)| *path).collect());
        summary += &listed("Drops", before.0.keys().filter(|path| !bundle.0.contains_key(*path)).collect());
        let keys = gates::keys(&manifest, Source::Installed, settings);
        summary += &listed("Gets your keys", keys.iter().map(|(variable, _)| variable).collect());
        summary += &listed("Off for now", gates::obstacles(&manifest, Source::Installed, settings).iter().collect());
        let findings = scan::scan(&bundle);
        for finding in &findings {
            let _ = write!(summary, "\n{finding}");
        }
        if findings.is_empty() {
            summary += "\nThe scan found nothing, which proves nothing.";
        }
        let files = if matches!(origin, Origin::Assistant) { in_full(&changed)? } else { Vec::new() };
        let [new, old] = [&bundle, &before].map(|it| text::decode(it.0.get(MANIFEST).map_or(&[], Vec::as_slice)));
        let gist = matches!(origin, Origin::Assistant).then(|| Gist::new(name, &manifest.description, &new, &old));
        let receipt =
            Receipt { name: manifest.name, origin, agent: settings.agent_id.clone(), at: UnixMs::now(), gist };
        let dangerous = findings.iter().any(|finding| finding.dangerous);
        Ok(Some(Self { bundle, receipt, summary, files, dangerous, suspicious: false }))
    }

    pub fn gist(&self) -> Option<&Gist> {
        self.receipt.gist.as_ref()
    }

    pub(super) fn flagged(self) -> Self {
        let summary = self.summary + "\nCAUTION: the registry has flagged it as suspicious.";
        Self { summary, suspicious: true, ..self }
    }

    /// Sets it down, in place of any earlier offer of that name, and returns the id to accept it by.
    pub fn offer(&self, settings: &Settings) -> Result<String, SkillError> {
        let id = text::random_code(8).to_lowercase();
        let (all, folder) = (offers_dir(settings), offers_dir(settings).join(&id));
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&all)?;
            let _lock = lock(settings)?;
            let others = waiting_for_approval(settings)
                .into_iter()
                .filter(|(_, other)| slug(&other.name) != slug(&self.receipt.name));
            let kept: Vec<_> = others.take(MAX_OFFERS - 1).map(|(id, _)| all.join(id)).collect();
            self.bundle.write(&folder)?;
            // Last, so that an offer with a receipt is whole.
            disk::write(&folder.join(RECEIPT), disk::PRIVATE, &serde_json::to_vec(&self.receipt)?)?;
            let paths = fs::read_dir(&all)?.flatten().map(|entry| entry.path());
            paths.filter(|path| *path != folder && !kept.contains(path)).try_for_each(fs::remove_dir_all)
        };
        write().map_err(|cause| {
            fs::remove_dir_all(&folder).ok();
            SkillError::Disk { attempt: format!("write the skill in {}", all.display()), cause }
        })?;
        Ok(id)
    }
}

impl Library {
    /// The skills that would share a name or a folder with one called `name`, strongest first.
    fn rivals(&self, name: &str) -> Vec<&Skill> {
        let clashes = |skill: &&Skill| match skill.source {
            Source::Installed => slug(&skill.manifest.name) == slug(name) || skill.folder.ends_with(slug(name)),
            _ => skill.manifest.name == name,
        };
        self.skills.iter().chain(&self.overridden).filter(clashes).collect()
    }

    /// The files of the skill that `manifest` names, if there is one, with `manifest` as their `SKILL.md`.
    pub fn revised(&self, manifest: &str, unnamed: &str) -> Result<Bundle, SkillError> {
        let name = Manifest::parse(manifest.as_bytes(), unnamed).map(|manifest| manifest.name).unwrap_or_default();
        let present = self.skills.iter().find(|skill| skill.manifest.name == name).map(Skill::bundle).transpose();
        let mut bundle =
            present.map_err(|cause| SkillError::Disk { attempt: format!("read {name}"), cause })?.unwrap_or_default();
        bundle.0.insert(MANIFEST.to_owned(), manifest.as_bytes().to_vec());
        Ok(bundle)
    }

    /// The `SKILL.md` of a skill whose file is named in `work`.
    pub fn text_of_one_named_in(&self, work: &str) -> Option<String> {
        let is_named = |skill: &&Skill| work.contains(&format!("{}/{MANIFEST}", skill.manifest.name));
        Some(text::decode(self.skills.iter().find(is_named)?.bundle().ok()?.0.get(MANIFEST)?))
    }

    /// The registry's name for each skill that came from it.
    pub fn registry_names(&self) -> Vec<String> {
        self.skills.iter().chain(&self.overridden).filter_map(registry_name).collect()
    }

    pub fn registry_name(&self, name: &str) -> Result<String, SkillError> {
        let name = &self.find(name)?.manifest.name;
        let found = self.rivals(name).into_iter().find_map(registry_name);
        found.ok_or_else(|| SkillError::NotFromRegistry(name.clone()))
    }
}

fn registry_name(skill: &Skill) -> Option<String> {
    let Origin::Registry { name, .. } = origin(skill)? else { return None };
    Some(name)
}

fn listed(label: &str, items: Vec<&String>) -> String {
    let shown: Vec<_> = items.iter().take(LISTED_FILES).map(|item| item.as_str()).collect();
    match items.len() - shown.len() {
        _ if items.is_empty() => String::new(),
        0 => format!("\n{label}: {}", shown.join(", ")),
        more => format!("\n{label}: {} and {more} more", shown.join(", ")),
    }
}

fn in_full(files: &[(&String, &Vec<u8>)]) -> Result<Vec<(String, String)>, SkillError> {
    let text = |(path, bytes): &(&String, &Vec<u8>)| Some(((*path).clone(), String::from_utf8((*bytes).clone()).ok()?));
    let fits = files.len() <= LISTED_FILES && files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() <= MAX_SHOWN;
    fits.then(|| files.iter().map(text).collect()).flatten().ok_or(SkillError::TooMuchToShow)
}

fn offers_dir(settings: &Settings) -> PathBuf {
    settings.state_dir.join("skill-offers")
}

/// A terminal command and the gateway can both be at work.
fn lock(settings: &Settings) -> io::Result<File> {
    let folder = File::open(offers_dir(settings))?;
    folder.lock()?;
    Ok(folder)
}

fn receipt(folder: &Path) -> Option<Receipt> {
    serde_json::from_slice(&File::open(folder.join(RECEIPT)).and_then(bundle::contents).ok()?).ok()
}

pub(super) fn origin(skill: &Skill) -> Option<Origin> {
    (skill.source == Source::Installed).then(|| Some(receipt(&skill.folder)?.origin))?
}

/// Those that wait for an owner, by id, newest first.
pub fn waiting_for_approval(settings: &Settings) -> Vec<(String, Receipt)> {
    let mut waiting: Vec<(String, Receipt)> = Vec::new();
    for entry in fs::read_dir(offers_dir(settings)).into_iter().flatten().flatten() {
        if let (Ok(id), Some(receipt)) = (entry.file_name().into_string(), receipt(&entry.path())) {
            waiting.insert(waiting.partition_point(|(_, other)| other.at > receipt.at), (id, receipt));
        }
    }
    waiting
}

/// Installs or discards an offer, and says what became of it. `None` if there is no such offer.
pub fn decide(settings: &Settings, id: &str, accepted: bool) -> Option<Result<String, SkillError>> {
    let _lock = lock(settings).ok()?;
    let (_, receipt) = waiting_for_approval(settings).into_iter().find(|(offered, _)| offered == id)?;
    let (name, folder) = (&receipt.name, offers_dir(settings).join(id));
    let done = if accepted {
        accept(&settings.of_agent(&receipt.agent), &folder, name)
    } else {
        fs::remove_dir_all(folder).map(|()| format!("Discarded the skill {name}."))
    };
    Some(done.map_err(|cause| SkillError::Disk { attempt: format!("do that to the skill {name}"), cause }))
}

fn accept(settings: &Settings, offer: &Path, name: &str) -> io::Result<String> {
    let (library, target) = (Library::load(settings), settings.skills_dir().join(slug(name)));
    bundle::make_folder(&settings.skills_dir())?;
    // A hidden name, so that a power cut leaves no second skill. The offer stays until the new one is in place.
    let old = settings.skills_dir().join(".replaced");
    fs::remove_dir_all(&old).ok();
    if target.exists() {
        fs::rename(&target, &old)?;
    }
    fs::rename(offer, &target).inspect_err(|_| drop(fs::rename(&old, &target)))?;
    File::open(settings.skills_dir())?.sync_all()?;
    fs::remove_dir_all(&old).ok();

    let mut done = format!("Installed the skill {name}.");
    for rival in library.rivals(name).into_iter().filter(|rival| rival.source >= Source::Installed) {
        if rival.folder != target && rival.source != Source::Personal {
            let _ = match set_aside(rival) {
                Ok(()) => write!(done, " It replaces an earlier copy, which is kept as {MANIFEST}.replaced."),
                Err(error) => write!(done, " An earlier copy overrides it, and cannot be set aside: {error}."),
            };
        }
    }
    Ok(done)
}

/// Keeps a skill from loading, and loses none of it.
fn set_aside(skill: &Skill) -> io::Result<()> {
    let (root, inner) = skill.place()?;
    let path = format!("./{inner}/{MANIFEST}");
    root.write(&format!("{path}.replaced"), &bundle::contents(root.file(&path)?)?)?;
    root.remove(&path)
}

pub fn remove(settings: &Settings, name: &str) -> Result<String, SkillError> {
    let library = Library::load(settings);
    let found = library.find(name);
    let rivals = library.rivals(found.as_ref().map_or(name, |skill| &skill.manifest.name));
    let Some(skill) = rivals.iter().find(|skill| skill.source == Source::Installed && skill.folder != skill.root)
    else {
        let Skill { manifest: Manifest { name, .. }, folder, .. } = found?;
        return Err(SkillError::NotInstalled { name: name.clone(), folder: folder.clone() });
    };
    let name = &skill.manifest.name;
    fs::remove_dir_all(&skill.folder).map_err(|cause| SkillError::Disk { attempt: format!("remove {name}"), cause })?;
    tracing::info!(audit = "revocation", subject = name, "skill removed");
    Ok(format!("Removed the skill {name}."))
}
