//! The machine's cameras, pins and I2C buses. They go by kind, since a device's number can change when it is plugged in.

use std::fs;
use std::path::{Path, PathBuf};

/// The unit hides the real devices. `systemd/peaclaw.rules` makes second nodes here, which the service's user may open.
pub const SERVICES_NODES: &str = "/dev/peaclaw";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hardware {
    Camera,
    Gpio,
    I2c,
}

impl Hardware {
    /// With their words in the settings.
    pub const ALL: [(&str, Self); 3] = [("camera", Self::Camera), ("gpio", Self::Gpio), ("i2c", Self::I2c)];

    pub fn is_any_here() -> bool {
        Self::ALL.iter().any(|(_, kind)| !kind.devices().is_empty())
    }

    /// The usual path of each that is here now, such as `/dev/video0`.
    pub fn devices(self) -> Vec<PathBuf> {
        let list = match self {
            Self::Camera => "/sys/class/video4linux",
            Self::Gpio => "/sys/bus/gpio/devices",
            Self::I2c => "/sys/class/i2c-dev",
        };
        let found = fs::read_dir(list).into_iter().flatten().flatten();
        let wanted = found.filter(|device| self != Self::Camera || is_camera(&device.path()));
        wanted.map(|device| Path::new("/dev").join(device.file_name())).collect()
    }
}

/// A Pi's codecs are video devices too, as is the second node of each USB camera. vivid is the kernel's test camera.
fn is_camera(device: &Path) -> bool {
    let leads_to = |link: &str, name: &str| device.join(link).read_link().is_ok_and(|target| target.ends_with(name));
    device.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"video"))
        && fs::read(device.join("index")).is_ok_and(|index| index.trim_ascii() == b"0")
        && (leads_to("device/subsystem", "usb") || leads_to("device/driver", "vivid"))
}

/// The file by which this process gets at the device whose usual path is `device`.
pub fn node(device: &Path) -> PathBuf {
    let second = device.strip_prefix("/dev").map(|name| Path::new(SERVICES_NODES).join(name));
    second.ok().filter(|node| node.exists()).unwrap_or_else(|| device.to_owned())
}
