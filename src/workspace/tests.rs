use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempDir;

use super::*;

/// A workspace `in`, beside a file `out/secret`.
fn fixture() -> (TempDir, Workspace) {
    let base = TempDir::new().unwrap();
    fs::create_dir(base.path().join("out")).unwrap();
    fs::write(base.path().join("out/secret"), "secret").unwrap();
    let workspace = Workspace::open(&base.path().join("in")).unwrap();
    (base, workspace)
}

#[test]
fn paths_and_links_that_stay_inside_work() {
    let (_base, workspace) = fixture();
    let root = &workspace.path;
    workspace.write("a/b/file", b"first").unwrap();
    symlink("a/b", root.join("relative")).unwrap();
    symlink(root.join("a/b/file"), root.join("a/absolute")).unwrap();
    let absolute = root.join("a/b/file").display().to_string();
    for path in ["a/b/file", "./a//b/../b/file", "relative/file", "relative/../absolute", &absolute] {
        workspace.write(path, path.as_bytes()).unwrap();
        assert_eq!(workspace.read_text("a/b/file", 999).unwrap(), path);
        assert_eq!(workspace.read_text(path, 999).unwrap(), path);
    }
    assert_eq!(workspace.list("", 9).unwrap(), ["a/", "relative"]);
    workspace.remove("a/absolute").unwrap();
    assert_eq!(workspace.list("a", 9).unwrap(), ["b/"]);
    assert!(workspace.exists("a/b/file"));
}

#[test]
fn nothing_outside_is_read_written_or_removed() {
    let (base, workspace) = fixture();
    let secret = base.path().join("out/secret");
    symlink("../out", workspace.path.join("folder")).unwrap();
    symlink(&secret, workspace.path.join("file")).unwrap();
    symlink("loop", workspace.path.join("loop")).unwrap();
    let around = format!("{}/../out/secret", workspace.path.display());
    for path in ["../out/secret", "folder/secret", secret.to_str().unwrap(), &around, "loop/x", "a\0b", "", "file"] {
        assert!(workspace.read_text(path, 99).is_err(), "{path}");
        assert!(workspace.write(path, b"changed").is_err(), "{path}");
        assert_eq!(workspace.remove(path).is_ok(), path == "file", "{path}");
    }
    assert_eq!(fs::read_to_string(secret).unwrap(), "secret");
}

#[test]
fn the_same_holds_without_openat2() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let hidden = [(nix::libc::SYS_openat2 as _, Vec::new())].into();
    let (missing, arch) = (SeccompAction::Errno(Errno::ENOSYS as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter: BpfProgram =
        SeccompFilter::new(hidden, SeccompAction::Allow, missing, arch).unwrap().try_into().unwrap();
    let test = move || {
        seccompiler::apply_filter(&filter).unwrap();
        assert_eq!(openat2(nix::fcntl::AT_FDCWD, ".", OpenHow::new()).unwrap_err(), Errno::ENOSYS);
        paths_and_links_that_stay_inside_work();
        nothing_outside_is_read_written_or_removed();
        an_enclosure_follows_no_link();
    };
    std::thread::spawn(test).join().unwrap();
}

#[test]
fn swapping_a_folder_for_a_link_wins_no_race() {
    let (base, workspace) = fixture();
    let root = &workspace.path;
    workspace.write("real/secret", b"harmless").unwrap();
    symlink("../out", root.join("link")).unwrap();
    let done = AtomicBool::new(false);
    let seen: Vec<String> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for name in ["real", "link"].iter().cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                fs::rename(root.join(name), root.join("swap")).unwrap();
                fs::rename(root.join("swap"), root.join(name)).unwrap();
            }
        });
        let read = |_| io::read_to_string(workspace.walk("swap/secret", Last::Follow).ok()?.open().ok()?).ok();
        let seen = (0..).filter_map(read).take(200).collect();
        done.store(true, Ordering::Relaxed);
        seen
    });
    assert!(seen.iter().all(|text| text == "harmless"), "{}", base.path().display());
}

#[test]
fn only_regular_files_are_opened() {
    let (_base, workspace) = fixture();
    nix::unistd::mkfifo(&workspace.path.join("fifo"), Mode::S_IRWXU).unwrap();
    assert!(workspace.file("fifo").is_err() && workspace.write("fifo", b"x").is_err());
    assert!(Workspace::existing(Path::new("/proc")).unwrap().file("self/environ").is_err());
}

#[test]
fn an_enclosure_follows_no_link() {
    let (_base, workspace) = fixture();
    workspace.write("USER.md", b"private").unwrap();
    let notes = workspace.subfolder("notes/a").unwrap();
    notes.write("own", b"mine").unwrap();
    assert!(workspace.exists("notes/a/own"));
    symlink("own", notes.path.join("link")).unwrap();
    symlink("..", workspace.path.join("notes/b")).unwrap();
    assert!(!notes.exists("link") && !notes.exists("../../USER.md"));
    assert!(workspace.subfolder("notes/b").is_err());
}

#[test]
fn a_write_keeps_the_mode_and_never_touches_the_old_content() {
    let (_base, workspace) = fixture();
    let path = workspace.path.join("script");
    workspace.write("script", b"old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
    fs::write(workspace.path.join(DRAFT), "left by a power cut").unwrap();
    let old = workspace.file("script").unwrap();
    workspace.update("script", &|file| Ok((io::read_to_string(file)? + " and new").into_bytes())).unwrap();
    assert_eq!(io::read_to_string(old).unwrap(), "old");
    assert_eq!(workspace.read_text("script", 99).unwrap(), "old and new");
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o750);
    assert_eq!(workspace.list(".", 9).unwrap(), ["script"]);
}

#[test]
fn new_files_belong_to_the_folders_owner() {
    let (_base, workspace) = fixture();
    if geteuid().is_root() {
        std::os::unix::fs::chown(&workspace.path, Some(65534), Some(65534)).unwrap();
    }
    workspace.write("a/file", b"x").unwrap();
    let owner = |path: &str| fs::metadata(workspace.path.join(path)).unwrap().uid();
    assert_eq!([owner("a"), owner("a/file")], [owner("."); 2]);
}
