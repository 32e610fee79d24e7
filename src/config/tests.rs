use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use tempfile::TempDir;

use super::reader::Variables;
use super::*;

/// A settings file and its state, in a folder of their own.
struct Place {
    folder: TempDir,
    source: Source,
}

impl Place {
    fn new() -> Self {
        Self::with_variables(|_| None)
    }

    fn with_variables(variable: Variables) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut source = Source::locate(Some(folder.path().join("peaclaw.toml")), None, variable, false);
        source.default_state_dir = folder.path().join("state");
        Self { folder, source }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn load(&self, text: impl AsRef<[u8]>) -> Result<Settings, ConfigError> {
        self.write("peaclaw.toml", text);
        self.source.load()
    }

    #[track_caller]
    fn error(&self, text: &str) -> String {
        self.load(text).unwrap_err().to_string().replace(&format!("{}/", self.folder.path().display()), "")
    }

    #[track_caller]
    fn key(&self, secret: &str) -> Result<String, String> {
        let loaded = self.load(format!("[providers.openai]\napi_key = {secret}"));
        Ok(loaded.map_err(|error| error.to_string())?.providers["openai"].api_keys[0].expose().to_owned())
    }
}

const FULL: &str = r#"
timezone = "Europe/Berlin"
[agent]
model = "lan/qwen3"
fallbacks = ["anthropic/claude-opus-4-6"]
context_tokens = 32000
[providers.lan]
api = "openai"
base_url = "http://127.0.0.1:11434/v1"
api_key = "lan-key"
[telegram]
token = "123:abc"
api_root = "https://api.telegram.org"
allow_from = [1001]
groups = [-4001]
[exec]
ask = "on-miss"
allow_hosts = ["wttr.in"]
[web]
allow_hosts = ["192.168.1.20:8123"]
[heartbeat]
every = "30m"
[budget]
daily_tokens = 2000000
[gateway]
listen = "127.0.0.1:18789"
token = "..."
[mcp.notes]
command = ["notes-server", "--stdio"]
"#;

#[test]
fn a_full_file_loads_and_tables_without_effect_are_named() {
    let settings = Place::new().load(FULL).unwrap();
    assert_eq!(settings.timezone.iana_name(), Some("Europe/Berlin"));
    assert_eq!(settings.agent.model.unwrap().to_string(), "lan/qwen3");
    assert_eq!(settings.agent.context_tokens, Some(32000));
    assert_eq!((settings.exec.ask, settings.exec.timeout), (Ask::OnMiss, Duration::from_secs(1800)));
    assert_eq!(settings.channels[0].groups, ["-4001"]);
    let warnings = settings.warnings.join("\n");
    assert!(warnings.contains(":5: agent.fallbacks: anthropic has no key; set ANTHROPIC_API_KEY"), "{warnings}");
}

#[test]
fn the_example_loads_as_it_is_and_with_every_key_in_use() {
    let example = include_str!("../../config/peaclaw.toml");
    assert_eq!(Place::new().load(example).unwrap().agent.model, None);
    let in_use = example.lines().filter_map(|line| match line.strip_prefix('#') {
        Some(rest) => (!rest.starts_with(' ')).then_some(rest),
        None => Some(line),
    });
    let place = Place::with_variables(|name| name.ends_with("PHRASE").then(|| "sixteen-characters".into()));
    let settings = place.load(in_use.collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!((settings.warnings, &settings.channels[0].owners), (vec![], &vec!["1001".to_owned()]));
}

#[test]
fn files_load_the_same_as_people_save_and_type_them() {
    let place = Place::new();
    let essence = |settings: Settings| (settings.agent, settings.providers, settings.channels, settings.exec);
    let expected = essence(place.load(FULL).unwrap());
    let utf16: Vec<u8> = format!("\u{feff}{FULL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(essence(place.load(utf16).unwrap()), expected);
    assert_eq!(essence(place.load(format!("\u{feff}{}", FULL.replace('\n', "\r\n"))).unwrap()), expected);
    for (usual, typed) in [
        ("[1001]", r#"["1001"]"#),
        ("[1001]", r#"[" tg:1001"]"#),
        ("[1001]", "1001"),
        ("[-4001]", r#""Telegram:-4001""#),
        ("32000", r#""32000""#),
        (r#""123:abc""#, r#"" 123:abc\n""#),
        ("11434/v1", "11434/v1/"),
        ("11434/v1", "11434/v1/chat/completions"),
        ("telegram.org", "telegram.org/"),
        ("providers.lan", "providers.LAN"),
        ("on-miss", "On-Miss"),
        ("wttr.in", "WTTR.in"),
    ] {
        assert_eq!(essence(place.load(FULL.replace(usual, typed)).unwrap()), expected, "{typed}");
    }
}

#[test]
fn an_error_names_the_file_the_line_the_key_and_the_remedy() {
    let place = Place::new();
    for (text, expected) in [
        ("[agent]\n\nmodle = 'a/b'", "3: agent.modle: unknown key; did you mean `model`?"),
        ("[telgram]", "1: telgram: unknown key; did you mean `telegram`?"),
        ("[telegram]\nbotToken = '1:a'", "2: telegram.botToken: unknown key; did you mean `token`?"),
        ("[guests]\ntimezone = 'UTC'", "2: guests.timezone: unknown key; it belongs above the first [table]"),
        (
            "[agent]\nmodel = 'antropic/x'",
            "2: agent.model: there is no [providers.antropic]; did you mean `anthropic`?",
        ),
        ("[providers.opnai]", "1: providers.opnai.base_url: a provider that is not built in needs this key; did you"),
        ("[exec]\nask = 'onmiss'", "2: exec.ask: unknown value; did you mean `on-miss`?"),
        ("[exec]\ntimeout = 30", "2: exec.timeout: expected a time with its unit"),
        ("[exec]\nallow_hosts = [\n'a',\n'http://b',\n]", "4: exec.allow_hosts: expected \"host\""),
        ("[exec]\nreadable = ['.']", "1: exec: `readable` under [exec] cannot grant"),
        ("[agent]\nmax_rounds = 0", "2: agent.max_rounds: expected 1 or more"),
        ("[telegram]\ntoken = '1:a'\nallow_from = ['@me']", "3: telegram.allow_from: expected a numeric id"),
        ("[telegram]\ntoken = '1:a'\ngroups = [4001]", "3: telegram.groups: a group's id starts with a minus"),
        ("[telegram]\ntoken = '1:a'\nclaim_phrase = 'short'", "3: telegram.claim_phrase: a stranger could guess"),
        ("[telegram]\ntoken = '1:a/../b'", "2: telegram.token: expected digits, a colon and letters"),
        ("timezone = 'Berlin'", "1: timezone: unknown time zone"),
        ("agent = 'a/b'", "1: agent: expected a table"),
        ("\ntimezone = “UTC”", "2: timezone: not valid TOML"),
    ] {
        let error = place.error(text);
        assert!(error.contains(&format!("peaclaw.toml:{expected}")), "{text}\n{error}");
    }
}

#[test]
fn no_error_quotes_a_secret() {
    let place = Place::new();
    for text in [
        "[telegram]\ntoken = hunter2hunter2",
        "[telegram]\ntoken = \"hunter2hunter2",
        "[telegram]\nhunter2hunter2",
        "[telegram]\ntokn = 'hunter2hunter2'",
        "[telegram]\ntoken = { env = 'hunter2hunter2' }",
        "[telegram]\ntoken = 'hunter2 hunter2'\nallow_from = 'hunter2hunter2'",
        "[providers.a]\napi = 'hunter2hunter2'\nbase_url = 'https://me:hunter2hunter2@host'",
        "[telegram]\ntoken = { exec = ['sh', '-c', 'echo hunter2; echo hunter2 >&2; exit 1'] }",
    ] {
        let error = place.error(text);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert!(!format!("{:?}", place.load(FULL)).contains("lan-key"));
}

#[test]
fn a_damaged_file_never_panics() {
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(7));
    let mut refused = 0;
    for _ in 0..2000 {
        let mut text: Vec<char> = FULL.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text[at] = random.choice("\"'[]{}=.,:/\\\n #-0éx“".chars().collect::<Vec<_>>()).unwrap();
        }
        refused += usize::from(place.source.parse(&String::from_iter(text)).is_err());
    }
    assert!((1000..2000).contains(&refused), "{refused}");
}

#[test]
fn each_form_of_secret_is_read_trimmed_and_learnt() {
    let place = Place::with_variables(|name| (name == "KEY").then(|| " from-variable\n".into()));
    place.write("keys/model", "\u{feff}from-the-file\r\n");
    for (form, value) in [
        ("' from-the-text '", "from-the-text"),
        ("{ env = 'KEY' }", "from-variable"),
        ("{ file = 'keys/model' }", "from-the-file"),
        ("{ exec = ['echo', 'from-a-program'] }", "from-a-program"),
    ] {
        assert_eq!(place.key(form).as_deref(), Ok(value));
        assert_eq!(crate::types::redact::scrub_known(value), "[redacted]");
    }
    for (form, expected) in [
        ("{ env = 'ABSENT' }", "the environment variable ABSENT is not set"),
        ("{ file = 'absent' }", "absent: No such file"),
        ("{ file = '/dev/zero' }", "larger than 16 KB"),
        ("{ exec = ['yes'] }", "larger than 16 KB"),
        ("{ exec = ['false'] }", "exit status: 1"),
        ("{ exec = ['true'] }", "the secret is empty"),
        ("{ fille = 'a' }", "did you mean `file`?"),
        ("'${KEY}'", "write { env = \"NAME\" }"),
    ] {
        let error = place.key(form).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_secret_or_program_may_be_where_the_model_can_write() {
    let place = Place::new();
    for name in ["safe/key", "state/workspace/key", "state/home/bin/key", "state/tmp/key", "granted/key"] {
        fs::set_permissions(place.write(name, "#!/bin/sh"), fs::Permissions::from_mode(0o700)).unwrap();
    }
    let path = |name| place.folder.path().join(name);
    symlink("state/workspace", path("way-in")).unwrap();
    symlink(path("safe"), path("state/workspace/way-out")).unwrap();
    symlink("state/workspace/way-out/key", path("in-and-out")).unwrap();
    symlink("circle", path("circle")).unwrap();

    let load = |form: &str| place.load(format!("[providers.xai]\napi_key = {form}\n[exec]\nwritable = ['granted']"));
    let settings = load("{ file = 'safe/key' }").unwrap();
    assert!(settings.private_paths.contains(&path("safe/key")) && !settings.model_can_write(&path("safe/key")));
    let writable = ["state/workspace/key", "state/home/bin/key", "safe/../state/tmp/key", "granted/key"];
    for name in writable.into_iter().chain(["way-in/key", "in-and-out", "circle"]) {
        assert!(settings.model_can_write(&path(name)), "{name}");
        for form in ["{ file = '@' }", "{ exec = ['./@'] }", "{ exec = ['sh', '-c', 'cat ./@'] }"] {
            let error = load(&form.replace('@', name)).unwrap_err().to_string();
            assert!(error.contains("the model can write"), "{form} {name}: {error}");
        }
    }
}

#[test]
fn a_key_in_the_environment_is_enough() {
    let place = Place::with_variables(|name| match name {
        "GOOGLE_API_KEY" | "GROQ_API_KEY" => Some("one".into()),
        "GOOGLE_API_KEYS" => Some("two, one,three".into()),
        _ => None,
    });
    let settings = place.load("# Nothing.").unwrap();
    assert_eq!(settings.agent.model.unwrap().provider, "gemini");
    assert_eq!(settings.providers["gemini"].api_keys, ["one", "two", "three"].map(Secret::new));
    let settings = place.load("[providers.anthropic]\napi_key = ['a', 'b']").unwrap();
    assert_eq!(settings.agent.model.unwrap().provider, "anthropic");
    assert_eq!(settings.providers["anthropic"].api, Api::Anthropic);
}

#[test]
fn changed_keys_see_values_and_secrets_but_not_layout() {
    let place = Place::new();
    place.write("token", "1:first");
    let text = FULL.replace(r#""123:abc""#, "{ file = 'token' }");
    let old = place.load(&text).unwrap();
    assert_eq!(old.changed_keys(&place.load(format!("# A remark.\n{text}")).unwrap()), [""; 0]);
    place.write("token", "1:second");
    let new = place.load(text.replace("context_tokens", "max_rounds").replace("[1001]", "[1001, 7]")).unwrap();
    let changed = ["agent.max_rounds", "telegram.allow_from", "telegram.token", "agent.context_tokens"];
    assert_eq!(old.changed_keys(&new), changed);
}

#[test]
fn the_default_places_follow_the_user_the_profile_and_systemd() {
    let home: Variables = |name| (name == "HOME").then(|| "/no/home".into());
    let unit: Variables = |name| match name {
        "HOME" => Some("/no/home".into()),
        "STATE_DIRECTORY" => Some("/no/state:/no/other".into()),
        "PEACLAW_CONFIG" => Some("/no/unit.toml".into()),
        _ => None,
    };
    let system = "/etc/peaclaw/peaclaw.toml";
    for (config, profile, variable, root, file, state) in [
        (Some("/a.toml"), None, home, false, "/a.toml", "/no/home/.peaclaw"),
        (Some("/a.toml"), None, home, true, "/a.toml", "/var/lib/peaclaw"),
        (Some(system), None, home, false, system, "/var/lib/peaclaw"),
        (None, None, unit, false, "/no/unit.toml", "/no/state"),
        (None, Some("b"), unit, true, "/no/home/.peaclaw-b/peaclaw.toml", "/no/home/.peaclaw-b"),
    ] {
        let source = Source::locate(config.map(PathBuf::from), profile, variable, root);
        assert_eq!((source.path(), &*source.default_state_dir), (Path::new(file), Path::new(state)));
    }
}

#[test]
fn the_last_good_settings_are_found_even_if_the_state_dir_line_is_the_broken_one() {
    let place = Place::new();
    place.write("data/store", "");
    place.write("peaclaw.toml", "state_dir = 'data");
    assert!(place.source.load_or_last_good().is_err());
    let good = place.load("state_dir = 'data'\n[agent]\nmax_rounds = 3").unwrap();
    place.source.remember_good(&good);
    let copy = good.state_dir.join("last-good.toml");
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for broken in ["state_dir = 'data'\n[agnet]", "state_dir = \"data", "state_dri = 'data' # x", "state_dir: “data”"]
    {
        place.write("peaclaw.toml", broken);
        let (settings, error) = place.source.load_or_last_good().unwrap();
        assert!(settings == good && error.is_some(), "{broken}");
    }
    let other = Source::locate(Some(place.write("other.toml", "state_dir = 'data")), None, |_| None, false);
    assert!(other.load_or_last_good().is_err(), "another file's copy was used");
}

#[test]
fn an_emptied_or_deleted_file_does_not_displace_working_settings() {
    let place = Place::new();
    place.write("state/store", "");
    let good = place.load("[agent]\nmax_rounds = 3").unwrap();
    place.source.remember_good(&good);
    assert!(place.error("\n").contains("the file is empty"));
    assert_eq!(place.source.load_or_last_good().unwrap().0, good);
    fs::remove_file(place.source.path()).unwrap();
    assert_eq!(place.source.load_or_last_good().unwrap().0, good);
}
