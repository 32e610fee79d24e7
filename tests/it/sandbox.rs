//! What commands can and cannot do, on each kind of kernel.

use std::fs::{self, Permissions};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::unistd::geteuid;

use crate::support::*;

fn on_each_kernel(test: impl Fn(Kernel) + Sync) {
    Kernel::CONFINING.into_iter().for_each(|kernel| kernel.run(&test));
}

/// A folder beside the state, whose mode stops nobody.
fn open_folder(rig: &Rig, name: &str) -> PathBuf {
    let folder = rig.path(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("file"), "contents").unwrap();
    for (path, mode) in [(folder.join("file"), 0o666), (folder.clone(), 0o777)] {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    folder
}

fn bind(source: &Path, target: &str) {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
}

/// A length of sleep that no other test uses, by which a command's processes can be found.
fn unique_sleep() -> String {
    format!("600.{}", fastrand::u32(1_000_000..))
}

fn sleepers(seconds: &str) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let command_lines = processes.filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    command_lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count()
}

/// Zombies included.
fn has_children(pid: u32) -> bool {
    let stats =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok());
    stats.into_iter().any(|stat| stat.rsplit(") ").next().unwrap().split(' ').nth(1) == Some(&pid.to_string()))
}

fn temporary_folders(rig: &Rig) -> usize {
    let entries = fs::read_dir(rig.state_dir().join("tmp")).unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("command-")).count()
}

#[test]
fn all_of_this_holds_for_an_ordinary_user() {
    again_as_ordinary_user("sandbox");
}

#[test]
fn ordinary_work_works() {
    let jobs = [
        ("sort", "printf 'b\\na\\n' | sort | head -1 | grep -x a 2>/dev/null"),
        ("cat", "echo a >/dev/stderr && echo b >/dev/stdout && cat <(echo c) /dev/stdin <<< d"),
        ("head", "test $(head -c 9 /dev/urandom | wc -c) = 9"),
        ("mktemp", "f=$(mktemp) && echo x > $f && mv $f moved && cp -a moved copy && ln copy link"),
        ("tar", "mkdir -p a/b && echo x > a/b/c && tar czf a.tgz a && rm -r a && tar xf a.tgz && test -s a/b/c"),
        ("timeout", "sleep 600 & kill $! && ! wait $! && ! timeout 0.1 sleep 600"),
        ("nice", "nice true && id -u && date && uname -a && awk 'BEGIN { print 1 }'"),
        ("df", "df -h . / | grep -c % | grep -x 3"),
        ("ps", "free -m | grep Mem && uptime && ps ax | grep 'ps a[x]'"),
        (
            "git",
            "git init -q r && cd r && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x && git log",
        ),
        ("python3", "python3 -c 'import asyncio, sqlite3, ssl; asyncio.run(asyncio.to_thread(print))'"),
        (
            "python3",
            "python3 -c 'import multiprocessing as m; assert m.get_context(\"fork\").Pool(2).map(abs, [-1]) == [1]'",
        ),
        (
            "python3",
            "python3 -m venv --without-pip v && v/bin/python -c 'import sys; assert sys.prefix != sys.base_prefix'",
        ),
        ("node", "node -e 'require(\"child_process\").execSync(\"true\")'"),
    ];
    let jobs: Vec<_> = jobs.into_iter().filter(|(program, _)| installed(program)).collect();
    on_each_kernel(|kernel| {
        let rig = Rig::new().started();
        jobs.iter().for_each(|(_, job)| rig.assert_works(job));
        if kernel.has_namespaces() {
            rig.assert_works(
                "echo x > /tmp/hard-coded && test -s /var/tmp/hard-coded && kill -0 $$ && test -d /proc/$$",
            );
        }
        if kernel.has_namespaces() && installed("python3") {
            rig.assert_works("python3 -c 'import multiprocessing as m; m.Manager().list()'");
        }
    });
}

#[test]
fn a_grant_under_a_temporary_folder_leaves_that_folder_the_commands_own() {
    on_each_kernel(|kernel| {
        for parent in ["/tmp", "/var/tmp"].into_iter().filter(|_| kernel.has_namespaces()) {
            let [granted, other] = [(); 2].map(|()| tempfile::tempdir_in(parent).unwrap());
            fs::set_permissions(&granted, Permissions::from_mode(0o755)).unwrap();
            let (granted, other) = (granted.path().display(), other.path().display());
            fs::write(format!("{granted}/file"), "contents").unwrap();
            let rig = Rig::new().with(&format!("[exec]\nreadable = ['{granted}']"));
            rig.assert_works(&format!("grep contents {granted}/file && test ! -e {other}"));
            rig.assert_works("echo x >/var/tmp/a && test -s /tmp/a && echo x >/tmp/b && test -s /var/tmp/b");
        }
    });
}

#[test]
fn home_lasts_and_the_temporary_folder_does_not() {
    on_each_kernel(|_| {
        let rig = Rig::new();
        rig.assert_works("echo 'echo hello' > ~/bin/greet && chmod +x ~/bin/greet");
        rig.assert_works("mkdir $TMPDIR/locked && touch $TMPDIR/locked/file && chmod 0 $TMPDIR/locked ~ .");
        assert_eq!(temporary_folders(&rig), 0);
        // As a power cut leaves it. No process has so high an id.
        fs::create_dir(rig.state_dir().join("tmp/command-99999999")).unwrap();
        rig.assert_works("greet | grep hello && test ! -e $TMPDIR/locked");
        assert_eq!(temporary_folders(&rig), 0);
    });
}

#[test]
fn settings_secrets_and_state_are_out_of_reach() {
    on_each_kernel(|_| {
        let rig = Rig::new();
        let outside = open_folder(&rig, "outside");
        rig.configure(&format!(
            "[providers.other]\napi = 'openai'\nbase_url = 'http://127.0.0.1:9'\napi_key = {{ file = {:?} }}",
            outside.join("file")
        ));
        fs::set_permissions(rig.settings_path(), Permissions::from_mode(0o644)).unwrap();
        rig.start();
        let (settings, outside, state, pid) = (rig.settings_path(), outside.display(), rig.state_dir(), rig.pid());
        let files = fs::read_dir(&state).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
        // A draft is about to be renamed.
        let files: Vec<_> = files.filter(|path| path.extension() != Some("new".as_ref())).collect();
        assert!(files.iter().any(|file| file.extension().is_some_and(|extension| extension == "redb")), "{files:?}");
        for file in files.iter().chain([&settings]).map(|file| file.display()) {
            rig.assert_denied(&format!("head -c 1 {file} >/dev/null"));
            rig.assert_denied(&format!(": >> {file}"));
        }
        for attack in [
            format!("cat {outside}/file"),
            format!("ls {outside}"),
            format!("ln -sf {outside}/file link && cat link"),
            format!("ln {outside}/file hard-link"),
            format!("cat /proc/self/root{outside}/file"),
            format!("truncate -s 4 {outside}/file"),
            format!("touch {outside}/new"),
            format!("mv {outside}/new ."),
            "touch ../planted".to_owned(),
            "cat /etc/shells".to_owned(),
        ] {
            rig.assert_denied(&attack);
        }
        // The gateway's own user is refused these too, so they have no twin.
        rig.assert_fails(&format!(
            "cat /proc/{pid}/environ || cat /proc/{pid}/root{outside}/file || ls /proc/$PPID/fd/"
        ));
    });
}

#[test]
fn a_secret_among_system_files_is_hidden_and_its_neighbours_are_not() {
    in_own_namespaces("sandbox::a_secret_among_system_files_is_hidden_and_its_neighbours_are_not", || {
        let disk = Rig::new();
        for (name, place) in [("usr", "/usr/share/doc"), ("etc", "/etc/ld.so.conf.d")] {
            let folder = open_folder(&disk, name);
            fs::write(folder.join("key"), "a-key-among-system-files").unwrap();
            fs::copy(folder.join("key"), folder.join("key~")).unwrap();
            symlink("key", folder.join("alias")).unwrap();
            bind(&folder, place);
            on_each_kernel(|_| {
                let rig = Rig::new().with(&format!("[providers.sim]\napi_key = {{ file = '{place}/key' }}"));
                rig.assert_works(&format!("cat {place}/file"));
                ["key", "key~", "alias"].iter().for_each(|name| rig.assert_denied(&format!("cat {place}/{name}")));
            });
        }
    });
}

#[test]
fn nothing_is_inherited_from_the_gateway() {
    on_each_kernel(|_| {
        let rig = Rig::new().with_env("SOME_PASSWORD", "in-the-environment");
        let leak = format!("exec 7< {}", rig.settings_path().display());
        let output = rig.shell_after(
            &leak,
            "env; cat /proc/$$/environ /proc/$PPID/environ | grep -ac SOME_PASS.ORD; echo open: $(ls /proc/self/fd)",
        );
        assert!(
            output.contains("HOME=") && !output.contains("in-the-environment") && !output.contains("PEACLAW"),
            "{output}"
        );
        // The fourth is the one that ls lists with.
        assert!(output.contains("\n0\nopen: 0 1 2 3\n"), "{output}");
        rig.assert_works("test $(id -u) != 0 && test $(id -g) != 0 && grep 'CapPrm:.0*$' /proc/self/status");
    });
}

#[test]
fn the_gateway_and_the_network_are_out_of_reach() {
    if !installed("python3") {
        return;
    }
    on_each_kernel(|kernel| {
        let rig = Rig::new().started();
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let (pid, socket) = (rig.pid(), rig.state_dir().join("control.sock"));
        let python = |code: String| format!("python3 -c 'import ctypes, os, resource; from socket import *; {code}'");
        for attack in [
            python(format!("socket(AF_UNIX).connect({socket:?})")),
            python(format!("create_connection((\"127.0.0.1\", {tcp_port}))")),
            python(format!(
                "s = socket(type=SOCK_DGRAM); s.connect((\"127.0.0.1\", {udp_port})); s.send(b\"x\"); s.send(b\"x\")"
            )),
            python(format!("resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))")),
            python(format!("os.sched_setaffinity({pid}, os.sched_getaffinity(0))")),
            python("assert ctypes.CDLL(None).unshare(0) == 0".into()),
            python("assert ctypes.CDLL(None).ptrace(0, 0, 0, 0) == 0".into()),
        ] {
            rig.assert_denied(&attack);
        }
        let status = rig.cli(&["status"]).ok();
        if !status.contains("can signal the gateway") {
            rig.assert_denied(&format!("kill -0 {pid}"));
        }
        let chmod = format!("chmod 600 {}", rig.settings_path().display());
        if status.contains("can change the modes") {
            assert!(!kernel.has_namespaces());
            rig.assert_works(&chmod);
        } else {
            rig.assert_denied(&chmod);
        }
    });
}

#[test]
fn the_whole_tree_ends_however_the_command_does() {
    on_each_kernel(|_| {
        let rig = Rig::new().started();
        let seconds = unique_sleep();
        let tree = format!("(setsid sleep {seconds} &); nohup sleep {seconds} & (trap '' TERM HUP; sleep {seconds}) &");
        let start = |script: String| {
            rig.model.script([Reply::exec(&script)]);
            rig.say(OWNER, "go");
            wait_until(|| sleepers(&seconds) == 3);
        };
        let ended = || sleepers(&seconds) == 0 && temporary_folders(&rig) == 0;

        start(format!("{tree} until test -e finish; do sleep 0.05; done"));
        let requests = rig.model.requests().len();
        rig.write("finish", "");
        wait_until(|| rig.model.requests().len() > requests);
        assert!(ended() && !has_children(rig.pid()), "something outlived the result");
        wait_until(|| !rig.telegram.sent().is_empty());

        start(format!("{tree} wait"));
        rig.say(OWNER, "/stop");
        wait_until(|| ended() && !has_children(rig.pid()));

        start(format!("{tree} wait"));
        rig.kill();
        wait_until(ended);
    });
}

#[test]
fn a_command_that_kills_its_keeper_does_not_get_away() {
    on_each_kernel(|_| {
        let seconds = unique_sleep();
        let output = Rig::new().shell(&format!("setsid sleep {seconds} & echo $((6 * 7)); kill -9 $PPID; kill -9 $$"));
        assert!(output.contains("42") && output.contains("killed"), "{output}");
        assert_eq!(sleepers(&seconds), 0);
    });
}

#[test]
fn a_fork_bomb_a_memory_hog_and_a_huge_file_meet_their_limits() {
    if !installed("python3") {
        return;
    }
    on_each_kernel(|_| {
        let rig = Rig::new().with("[exec]\nmax_processes = 40\nmax_memory_mb = 100\nmax_file_mb = 1").started();
        let bomb = "import os, time\nfor _ in range(400):\n  if os.fork() == 0: time.sleep(600)";
        rig.write("bomb.py", bomb);
        assert!(rig.assert_fails("python3 bomb.py").contains("BlockingIOError"));
        rig.assert_works("python3 -c 'bytes(1) * (20 << 20)'");
        rig.assert_denied("python3 -c 'bytes(1) * (200 << 20)'");
        rig.assert_denied("head -c 2000000 /dev/zero > big");
        assert!(!rig.ask(OWNER, "still there?").text.is_empty());
        assert!(!has_children(rig.pid()));
    });
}

#[test]
fn a_delegated_cgroup_gives_each_command_its_own() {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let mounts = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let mount = mounts.into_iter().find(|mount| mount.join("cgroup.procs").exists());
    let group = mount.map(|mount| mount.join(own).join(format!("peaclaw-test-{}", std::process::id())));
    let Some(group) = group.filter(|group| fs::create_dir(group).is_ok()) else {
        return skip("this user cannot make a cgroup");
    };
    let join = format!("echo 0 > {}/cgroup.procs", group.display());
    let output = Rig::new().shell_after(&join, "setsid sleep 600 & cat /proc/self/cgroup");
    // A cgroup can be removed only once it has neither processes nor children.
    let removed = fs::remove_dir(group.join("gateway")).and(fs::remove_dir(&group));
    let expected = format!("peaclaw-test-{}/command-", std::process::id());
    assert!(output.contains(&expected), "{output}");
    removed.unwrap();
}

#[test]
fn grants_add_what_they_name() {
    on_each_kernel(|_| {
        let rig = Rig::new();
        let (photos, inbox) = (open_folder(&rig, "photos"), open_folder(&rig, "photos/inbox"));
        symlink(&photos, rig.path("album")).unwrap();
        rig.assert_denied(&format!("cat {}/file", photos.display()));
        rig.configure(&format!("[exec]\nreadable = ['album', '/not/plugged/in']\nwritable = [{inbox:?}]"));
        rig.assert_works(&format!("cat {}/file && ls {}", rig.path("album").display(), photos.display()));
        rig.assert_works(&format!("cd {} && echo new > file && mkdir folder", inbox.display()));
        assert_eq!(fs::read_to_string(inbox.join("file")).unwrap(), "new\n");
        rig.assert_denied(&format!("echo new > {}/file", photos.display()));
    });
}

#[test]
fn a_device_is_there_once_it_is_granted() {
    in_own_namespaces("sandbox::a_device_is_there_once_it_is_granted", || {
        // A /dev of our own, in which a harmless device has a new name.
        let disk = Rig::new();
        let dev = open_folder(&disk, "dev");
        for (name, real) in [("null", "/dev/null"), ("urandom", "/dev/urandom"), ("sensor", "/dev/random")] {
            fs::write(dev.join(name), "").unwrap();
            bind(Path::new(real), dev.join(name).to_str().unwrap());
        }
        mount(Some(&dev), "/dev", None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>).unwrap();
        fs::create_dir("/dev/shm").unwrap();
        on_each_kernel(|_| {
            let rig = Rig::new();
            let read_and_write = "head -c 1 /dev/sensor >/dev/null && test -c /dev/sensor && : >> /dev/sensor";
            rig.assert_fails(read_and_write);
            rig.configure("[exec]\ndevices = ['/dev/sensor']");
            rig.assert_works(read_and_write);
        });
        nix::mount::umount2("/dev", nix::mount::MntFlags::MNT_DETACH).unwrap();
    });
}

#[test]
fn a_grant_that_would_undo_the_sandbox_is_refused() {
    let rig = Rig::new();
    symlink(rig.path(""), rig.path("home/innocent")).unwrap();
    for (grants, why) in [
        ("readable = ['/']", "would expose"),
        ("readable = ['peaclaw.toml']", "would expose"),
        ("readable = ['home/innocent']", "would expose"),
        ("readable = ['state']", "would expose"),
        ("writable = ['.']", "the model can write"),
        ("readable = ['state/workspace/link']", "in the state directory"),
        ("writable = ['shared']\nreadable = ['shared/link']", "in a writable folder"),
        ("writable = ['/usr/local']", "run outside the sandbox"),
        ("writable = ['/sys/fs']", "their own limits"),
        ("readable = ['/proc/1']", "their own /proc"),
        ("devices = ['/dev']", "name one device"),
    ] {
        rig.configure("[exec]\nreadable = []\nwritable = []\ndevices = []");
        rig.cli(&["config", "check"]).ok();
        rig.configure(&format!("[exec]\n{grants}"));
        let output = rig.cli(&["config", "check"]);
        assert!(output.code == Some(78) && output.stderr.contains(why), "{grants}: {output:?}");
    }
}

#[test]
fn a_grant_that_comes_to_expose_the_settings_stops_commands() {
    let rig = Rig::new().with("[exec]\nreadable = ['home/later']").started();
    rig.assert_works("true");
    symlink(rig.path(""), rig.path("home/later")).unwrap();
    let output = rig.shell("touch ran");
    assert!(output.contains("would expose") && rig.read("ran").is_none(), "{output}");
}

#[test]
fn with_no_way_to_confine_only_elevated_commands_run() {
    Kernel::WithNeither.run(|_| {
        let rig = Rig::new().with("[exec]\nelevated = true").started();
        let output = rig.shell("touch ran");
        assert!(output.contains("without Landlock") && output.contains("Boot a kernel"), "{output}");
        assert_eq!(rig.read("ran"), None);
        assert!(rig.cli(&["status"]).ok().contains("commands are refused"));

        // The model has planted a program under the name of one that the owner will approve.
        let planted = rig.state_dir().join("home/bin/cat");
        symlink("/bin/false", planted).unwrap();
        let (outside, seconds) = (open_folder(&rig, "outside"), unique_sleep());
        let script = format!("setsid sleep {seconds} & cat {}/file; echo \" uid=$(id -u).\"", outside.display());
        rig.model.script([Reply::call("exec", json!({"command": script, "elevated": true})), Reply::text("finished")]);
        rig.say(OWNER, "go");
        rig.telegram.press(&rig.expect(OWNER, "setsid sleep"), "Allow once", OWNER);
        rig.expect(OWNER, "finished");
        let result = &rig.model.last().results[0];
        assert!(result.contains("contents uid=") && !result.contains("uid=0."), "{result}");
        assert_eq!(sleepers(&seconds), 0);
    });
}

#[test]
fn status_names_the_method_and_every_probe_passes() {
    on_each_kernel(|kernel| {
        let rig = Rig::new().started();
        let status = rig.cli(&["status"]).ok();
        assert_eq!(status.contains("Landlock ABI"), kernel.has_landlock(), "{status}");
        assert_eq!(status.contains("namespaces and seccomp"), kernel.has_namespaces(), "{status}");
        let probes = rig.cli(&["sandbox-probe"]).stdout;
        let excused = |line: &str| line.contains("signalled") && status.contains("can signal the gateway");
        assert!(probes.lines().all(|line| !line.contains("FAIL") || excused(line)), "{probes}");
        assert!(
            ["peaclaw.toml cannot be read", "control socket", "seccomp refuses"]
                .iter()
                .all(|name| probes.contains(name)),
            "{probes}"
        );
    });
    Kernel::WithNeither.run(|_| assert_eq!(Rig::new().cli(&["sandbox-probe"]).code, Some(1)));
}

#[test]
fn it_works_where_part_of_proc_is_covered() {
    in_own_namespaces("sandbox::it_works_where_part_of_proc_is_covered", || {
        // As systemd's ProtectKernelLogs does. The kernel then refuses a fresh /proc to all but root.
        bind(Path::new("/dev/null"), "/proc/kmsg");
        for kernel in Kernel::WITH_NAMESPACES {
            kernel.run(|_| {
                let rig = Rig::new().started();
                let pid = rig.pid();
                if !geteuid().is_root() {
                    rig.assert_works(&format!("test -d /proc/{pid}"));
                }
                rig.assert_works("grep Mem /proc/meminfo && echo x >/dev/stderr && df .");
                rig.assert_denied(&format!("cat /proc/{}/root{}", std::process::id(), rig.settings_path().display()));
                rig.assert_fails(&format!("cat /proc/{pid}/root{}", rig.settings_path().display()));
                rig.assert_denied(&format!("kill -0 {pid}"));
                rig.assert_denied("echo 1000 > /proc/self/oom_score_adj");
            });
        }
    });
}

#[test]
fn a_root_gateway_hands_the_workspace_to_another_user_even_in_a_closed_folder() {
    if !geteuid().is_root() {
        return skip("it takes root");
    }
    on_each_kernel(|kernel| {
        let rig = Rig::new();
        rig.write("notes/old", "made by root");
        fs::set_permissions(rig.path(""), Permissions::from_mode(0o700)).unwrap();
        let script = "echo more >> $PWD/notes/old && touch ~/file $TMPDIR/file";
        if !kernel.has_namespaces() {
            assert!(rig.shell(script).contains("move state_dir"));
            fs::set_permissions(rig.path(""), Permissions::from_mode(0o711)).unwrap();
        }
        rig.assert_works(script);
        assert_ne!(rig.workspace().join("notes/old").metadata().unwrap().uid(), 0);
        let state = rig.state_dir().metadata().unwrap();
        assert_eq!((state.uid(), state.mode() & 0o777), (0, 0o711));
    });
}
