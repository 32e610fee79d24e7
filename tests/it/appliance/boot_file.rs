use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use toml::Table;

use super::{device, get, path, put};
use crate::support::{Rig, TOKEN, installed};

const SETTINGS: &str = "etc/peaclaw/peaclaw.toml";
const STATUS: &str = "boot/peaclaw-status.txt";
const WIFI: &str = "run/peaclaw-system/wifi.conf";

fn filled_in() -> String {
    format!(
        "# Mine\nwifi_name = Café\nwifi_password = pass#word\ntimezone = Europe/Berlin\ntelegram_token = {TOKEN}\n\
         claim_phrase = seven herons on a wire\nmodel_key = sk-ant-not-a-real-key\n"
    )
}

fn expected() -> Table {
    let text = format!(
        "timezone = 'Europe/Berlin'\nproviders.anthropic.api_key = 'sk-ant-not-a-real-key'\n\
         telegram = {{ token = '{TOKEN}', claim_phrase = 'seven herons on a wire' }}"
    );
    text.parse().unwrap()
}

/// One start of the device. Returns its settings.
fn start(rig: &Rig) -> Table {
    fs::remove_dir_all(path(rig, "run")).ok();
    rig.cli(&["appliance", "provision"]).ok();
    get(rig, SETTINGS).parse().unwrap()
}

#[test]
fn one_line_opens_the_page_on_a_card_with_no_bot_and_none_closes_it() {
    let rig = device();
    put(&rig, "boot/peaclaw.txt", "page_password = three peas in a pod\n");
    let open: Table = "gateway = { password = 'three peas in a pod', listen = '0.0.0.0:18789' }".parse().unwrap();
    assert_eq!(start(&rig), open);
    let names_itself = || get(&rig, "run/systemd/resolved.conf.d/local-name.conf").contains("MulticastDNS=yes");
    assert!(names_itself() && !get(&rig, "boot/peaclaw.txt").contains("peas"));
    put(&rig, "boot/peaclaw.txt", "page_password = none\n");
    assert!(start(&rig).is_empty() && !names_itself());
}

#[test]
fn answers_complete_a_settings_file_in_any_order() {
    let rig = device();
    put(&rig, "boot/peaclaw.toml", "telegram.allow_from = [7]\ngateway.hosts = ['pi.example']\n");
    put(&rig, "boot/peaclaw.txt", filled_in() + "page_password = three peas in a pod\n");
    let settings = start(&rig);
    assert_eq!(get(&rig, STATUS), "");
    assert_eq!(settings["gateway"]["password"].as_str(), Some("three peas in a pod"));
    assert_eq!(settings["telegram"]["token"].as_str(), Some(TOKEN));
}

#[test]
fn a_whatsapp_key_is_all_that_a_card_needs_for_an_owner() {
    let rig = device();
    put(&rig, "boot/peaclaw.txt", "WhatsApp key = the-agents-key\n");
    assert_eq!(start(&rig), "whatsapp.api_key = 'the-agents-key'".parse().unwrap());
    assert!(!get(&rig, "boot/peaclaw.txt").contains("agents") && get(&rig, STATUS).is_empty());
    fs::write(rig.settings_path(), get(&rig, SETTINGS)).unwrap();
    assert!(rig.cli(&["config", "check"]).ok().contains("whatsapp: on, owned by creator"));
}

#[test]
fn every_way_of_saving_gives_the_same_device_and_leaves_no_secret() {
    let text = filled_in();
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let curly = text.replace("= ", "= “").replace('\n', "”\n");
    for (name, bytes) in [
        ("peaclaw.txt", text.clone().into_bytes()),
        ("peaclaw.txt.txt", utf16),
        ("PEACLAW.TXT", format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()),
        ("peaclaw", curly.into_bytes()),
    ] {
        let rig = device();
        put(&rig, &format!("boot/{name}"), bytes);
        assert_eq!(start(&rig), expected(), "{name}");
        // What `wpa_passphrase Café 'pass#word'` prints.
        let key = "2bfa8402be80f4e56b8dcb4e8362ae7dcd07326d4380fef18829236736a31a6b";
        assert!(get(&rig, WIFI).contains(&format!("ssid=436166c3a9\nscan_ssid=1\npsk={key}")), "{name}");
        let left = get(&rig, &format!("boot/{name}"));
        assert!(left.contains("# Mine") && left.matches("(saved)").count() == 4, "{left}");
        assert!(["pass#word", TOKEN, "herons", "sk-ant"].iter().all(|secret| !left.contains(secret)), "{left}");
        assert_eq!(get(&rig, STATUS), "");
        assert_eq!(fs::metadata(path(&rig, SETTINGS)).unwrap().mode() & 0o007, 0);
    }
}

#[test]
fn a_later_start_changes_only_what_was_edited() {
    let rig = device();
    put(&rig, "boot/peaclaw.txt", filled_in());
    start(&rig);
    let (wifi, by_hand) = (get(&rig, WIFI), get(&rig, SETTINGS) + "\n# Over SSH\n[exec]\nask = 'always'\n");
    put(&rig, SETTINGS, &by_hand);
    start(&rig);
    assert_eq!((get(&rig, WIFI), get(&rig, SETTINGS)), (wifi.clone(), by_hand));

    put(
        &rig,
        "boot/peaclaw.txt",
        "wifi_password = another one\nmodel_key = sk-or-other\ntimezone = none\nclaim_phrase =",
    );
    let mut expected = expected();
    expected.remove("timezone");
    expected.extend("providers.openrouter.api_key = 'sk-or-other'\nexec.ask = 'always'".parse::<Table>().unwrap());
    assert_eq!(start(&rig), expected);
    assert!(get(&rig, WIFI).contains("ssid=436166c3a9") && get(&rig, WIFI) != wifi);
}

#[test]
fn mistakes_are_reported_beside_the_file_and_the_rest_is_applied() {
    let rig = device();
    let text =
        format!("telegram_token = {TOKEN}\nclaim_phrase = too short\nmodel = antropic/claude\ntimezone = Mars\n");
    put(&rig, "boot/peaclaw.txt", text);
    put(&rig, "boot/peaclaw.rtf", "{\\rtf1");
    put(&rig, "boot/peaclaw.toml.txt", "[exec]\nasc = 'always'\n");
    assert_eq!(start(&rig), format!("telegram.token = '{TOKEN}'").parse().unwrap());
    let status = get(&rig, STATUS);
    for problem in ["line 2: claim_phrase must have 16", "line 4: timezone", "`anthropic`", "Plain Text", "exec.asc"] {
        assert!(status.contains(problem), "{problem}: {status}");
    }
    assert!(get(&rig, "boot/peaclaw.txt").contains("too short") && path(&rig, "boot/peaclaw.toml.txt").exists());
}

#[test]
fn imagers_file_and_a_settings_file_are_taken_in_and_removed() {
    let rig = device();
    let key = "ab".repeat(32);
    let imager = format!(
        "config_version = \"1.0\"\n[system]\nhostname = \"kitchen\"\n[user]\nname = \"ana\"\npassword = \"$y$hash\"\n\
         [ssh]\nenabled = true\npassword_authentication = false\nauthorized_keys = [\n  \"ssh-ed25519 AAAAC3 a@b\",\n]\n\
         [wlan]\nssid = \"Home\"\npassword = \"{key}\"\npassword_encrypted = true\nhidden = false\ncountry = \"GB\"\n\
         [locale]\ntimezone = \"Asia/Tokyo\"\n"
    );
    put(&rig, "boot/rpi-preseed.toml", imager);
    put(&rig, "boot/peaclaw.txt", include_str!("../../../image/boot/peaclaw.txt"));
    put(&rig, "boot/peaclaw.toml", "[guests]\nmessages_per_hour = 5\n");
    for _ in 0..2 {
        assert_eq!(start(&rig), "timezone = 'Asia/Tokyo'\nguests.messages_per_hour = 5".parse().unwrap());
        assert_eq!(
            get(&rig, WIFI),
            format!("country=GB\nsae_pwe=2\nnetwork={{\nssid=486f6d65\nscan_ssid=1\npsk={key}\npriority=1\n}}\n")
        );
        assert_eq!(get(&rig, "run/peaclaw-system/authorized_keys"), "ssh-ed25519 AAAAC3 a@b\n");
        assert_eq!(get(&rig, "run/peaclaw-system/hostname"), "kitchen");
        assert_eq!(fs::read_dir(path(&rig, "boot")).unwrap().count(), 1);
    }
}

#[test]
fn secrets_stay_on_the_card_while_they_cannot_be_kept() {
    let rig = device();
    put(&rig, "boot/peaclaw.txt", filled_in());
    put(&rig, "var/lib/peaclaw-system", "a file where the folder should be");
    assert_eq!(rig.cli(&["appliance", "provision"]).code, Some(1));
    assert_eq!(get(&rig, "boot/peaclaw.txt"), filled_in());
    assert!(get(&rig, STATUS).contains("peaclaw-system") && get(&rig, WIFI).contains("psk="));
}

#[test]
fn the_report_names_what_is_missing() {
    let rig = device();
    put(&rig, "proc/net/route", "Iface\tDestination\n");
    rig.cli(&["appliance", "report", "--seconds", "0"]).ok();
    assert!(get(&rig, STATUS).contains("no network. Fill in wifi_name"));

    let rig = rig.without("telegram").without("agent");
    rig.cli(&["appliance", "report"]).ok();
    assert!(["Fill in model_key", "Fill in telegram_token"].iter().all(|remedy| get(&rig, STATUS).contains(remedy)));
}

#[test]
fn deleted_drafts_are_blanked_on_the_partition_and_no_file_changes() {
    if !installed("mcopy") {
        return;
    }
    let rig = device();
    put(&rig, "boot/peaclaw.txt", filled_in());
    put(&rig, "dev/card/boot", "");
    let mtools = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        let output =
            command.current_dir(path(&rig, "")).args(["-i", "dev/card/boot"]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    mtools("mformat", &["-C", "-T", "32768", "-c", "4", "::"]);
    put(&rig, "draft", TOKEN.repeat(1000));
    mtools("mcopy", &["draft", "::"]);
    mtools("mdel", &["::draft"]);
    // These take the draft's clusters, and fill only the start of their last one.
    mtools("mmd", &["::folder"]);
    let files = [("::a long name", 1), ("::whole", 4096), ("::folder/inner", 5000), ("::empty", 0)];
    for (name, length) in files {
        put(&rig, "file", vec![b'x'; length]);
        mtools("mcopy", &["file", name]);
    }
    assert!(get(&rig, "dev/card/boot").contains(TOKEN));

    start(&rig);
    assert!(!get(&rig, "dev/card/boot").contains(TOKEN));
    for (name, length) in files {
        assert_eq!(mtools("mtype", &[name]), vec![b'x'; length], "{name}");
    }
}

#[test]
fn a_plain_key_that_an_earlier_version_gave_to_openai_stays_there_until_it_is_replaced() {
    let rig = device();
    put(&rig, "var/lib/peaclaw-system/answers.json", r#"{"model_key":"sk-plain-one"}"#);
    put(&rig, SETTINGS, "[providers]\nopenai.api_key = \"sk-plain-one\"\n");
    assert_eq!(start(&rig), "providers.openai.api_key = 'sk-plain-one'".parse().unwrap());
    put(&rig, "boot/peaclaw.txt", "model_key = sk-plain-two");
    assert_eq!(start(&rig), "model_key = 'sk-plain-two'".parse().unwrap());
}

#[test]
fn a_kit_leaves_to_imager_what_is_imagers() {
    let rig = device();
    let preseed = "[locale]\ntimezone = 'Asia/Tokyo'";
    put(&rig, "usr/lib/peaclaw/kit/try", "");
    put(&rig, "proc/sys/kernel/hostname", "kitchen\n");
    put(&rig, "boot/firmware/rpi-preseed.toml", preseed);
    put(&rig, "boot/firmware/peaclaw.txt", "hostname = hall\nssh_key = ssh-ed25519 AAAA\nmodel_key = sk-ant-1\n");
    rig.cli(&["appliance", "provision"]).ok();
    let (status, settings) = (get(&rig, "boot/firmware/peaclaw-status.txt"), get(&rig, "etc/peaclaw/peaclaw.toml"));
    assert!(status.contains("hostname is not used") && status.contains("ssh_key is not used"), "{status}");
    assert!(settings.contains("sk-ant-1") && !settings.contains("Tokyo"), "{settings}");
    assert!(!get(&rig, "boot/firmware/peaclaw.txt").contains("sk-ant-1"));
    assert_eq!(get(&rig, "boot/firmware/rpi-preseed.toml"), preseed);
    assert_eq!(get(&rig, "run/peaclaw-system/hostname"), "kitchen");
    assert_eq!(get(&rig, "run/peaclaw-system/authorized_keys"), "");
}
