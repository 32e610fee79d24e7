//! Granting the camera, pins and I2C, on a made-up /sys and /dev. `just interop hardware` has a real kernel's devices.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use nix::mount::{MntFlags, MsFlags, mount, umount2};

use crate::support::{GROUP, Kernel, OWNER, Rig, STRANGER, in_own_namespaces, json, wait_until};
use crate::tools::{Order, assert_has, background, exec, guest_call, obedient};

fn bind(source: &Path, target: &Path) {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>).unwrap();
}

/// No hardware is plugged in yet. Each node is a harmless device, and the cameras' are where the unit has them.
fn on_a_made_up_board(name: &str, test: impl FnOnce()) {
    in_own_namespaces(name, || {
        let disk = Rig::new();
        let dev = disk.path("dev");
        for folder in ["peaclaw", "shm"] {
            fs::create_dir_all(dev.join(folder)).unwrap();
        }
        // Landlock goes by the file, so two that are granted apart must really differ.
        let granted = [("null", "null"), ("urandom", "urandom"), ("gpiochip0", "zero"), ("peaclaw/video0", "full")];
        for (name, real) in granted.into_iter().chain([("peaclaw/video1", "random"), ("peaclaw/video10", "random")]) {
            fs::write(dev.join(name), "").unwrap();
            bind(&Path::new("/dev").join(real), &dev.join(name));
        }
        bind(&dev, Path::new("/dev"));
        for folder in ["/sys/class", "/sys/bus"] {
            mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::empty(), None::<&str>).unwrap();
        }
        test();
        umount2("/dev", MntFlags::MNT_DETACH).unwrap();
    });
}

/// A USB camera with its second node, a codec, and a chip with pins.
fn plug_in() {
    for (name, index, bus) in [("video0", "0\n", "usb"), ("video1", "1\n", "usb"), ("video10", "0\n", "platform")] {
        let device = Path::new("/sys/class/video4linux").join(name);
        fs::create_dir_all(device.join("device")).unwrap();
        fs::write(device.join("index"), index).unwrap();
        symlink(format!("../../../bus/{bus}"), device.join("device/subsystem")).unwrap();
    }
    fs::create_dir_all("/sys/bus/gpio/devices/gpiochip0").unwrap();
}

const OPEN_EACH: &str = "for name in gpiochip0 video0 video1 video10 peaclaw/video0 peaclaw/video1 peaclaw/video10; do \
                         head -c 1 /dev/$name >/dev/null 2>&1 && printf '%s ' $name; done; echo .";

#[test]
fn only_an_owners_commands_get_what_was_granted() {
    on_a_made_up_board("hardware::only_an_owners_commands_get_what_was_granted", || {
        plug_in();
        for kernel in Kernel::CONFINING {
            kernel.run(|kernel| {
                let rig = obedient("tools.guests.grant = ['exec', 'workspace']");
                assert_eq!(exec(&rig, OPEN_EACH).trim(), ".");
                rig.telegram.press(&rig.ask(OWNER, "/hardware"), "Allow the camera", OWNER);
                rig.expect(OWNER, "The hardware that I may use: the camera.");
                let camera = if kernel.has_namespaces() { "video0 peaclaw/video0 ." } else { "peaclaw/video0 ." };
                assert_eq!(exec(&rig, OPEN_EACH).trim(), camera);

                rig.ask(OWNER, "/config add exec.devices /dev/gpiochip0");
                assert_eq!(exec(&rig, OPEN_EACH).trim(), format!("gpiochip0 {camera}"));
                assert_eq!(guest_call(&rig, "exec", json!({"command": OPEN_EACH})).trim(), ".");
                let in_a_group = Order::place(&rig, GROUP, OWNER, "exec", json!({"command": OPEN_EACH}));
                assert_eq!(in_a_group.result().trim(), ".");
            });
        }
    });
}

#[test]
fn hardware_is_offered_once_it_is_there_and_can_be_taken_back() {
    on_a_made_up_board("hardware::hardware_is_offered_once_it_is_there_and_can_be_taken_back", || {
        let rig = obedient("");
        assert_has(&rig.ask(OWNER, "/hardware").text, "I see no camera");
        rig.ask(OWNER, "hello");
        assert!(!rig.model.last().raw.contains("hardware"));
        plug_in();
        rig.ask(OWNER, "hello again");
        assert_has(&rig.model.last().raw, "- hardware: ");
        rig.telegram.say_in(GROUP, STRANGER, "/hardware");
        rig.expect(GROUP, "Only an owner");

        let proposal = json!({"action": "config.add", "raw": {"exec.hardware": ["gpio"]}});
        let order = Order::by_owner(&rig, "gateway", proposal);
        assert_has(&order.prompt().text, "Let me use the pins?");
        order.answer("Allow");
        background(&rig, "exec 3</dev/gpiochip0 && touch opened && sleep 600");
        wait_until(|| rig.workspace().join("opened").exists());

        let list = rig.ask(OWNER, "/hardware");
        assert_has(&list.text, "The camera: not allowed.\nThe pins: allowed.");
        rig.telegram.press(&list, "Take back the pins", OWNER);
        wait_until(|| rig.model.last().raw.contains("since the owner took back hardware"));
        assert_eq!(exec(&rig, OPEN_EACH).trim(), ".");
    });
}
