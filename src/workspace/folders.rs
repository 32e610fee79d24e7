//! The part of a workspace that someone may read.

/// Paths are relative to the workspace, with no slash at their end.
#[derive(Clone, Debug, PartialEq)]
pub enum Folders {
    /// The first is the chat's own.
    Only(Vec<String>),
    /// Each stands also for the folders of its chat's topics, whose names go on with `_`.
    AllBut(Vec<String>),
}

impl Folders {
    /// `path` has no link, `.` or `..` in it.
    pub fn include(&self, path: &str) -> bool {
        let is_in = |folders: &[String], goes_on: &[char]| {
            let mut rests = folders.iter().filter_map(|folder| path.strip_prefix(folder.as_str()));
            rests.any(|rest| rest.is_empty() || rest.starts_with(goes_on))
        };
        match self {
            Self::Only(folders) => is_in(folders, &['/']),
            Self::AllBut(folders) => !is_in(folders, &['/', '_']),
        }
    }
}
