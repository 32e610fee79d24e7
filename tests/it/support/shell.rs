//! Shell commands in a rig's sandbox, and their unconfined twins.

use std::process::{Command, Stdio};

use super::Rig;

/// Printed by the shell but absent from the script, so that an echo of the script does not count.
const VERDICT: &str = "\necho \"verdict=$(($? == 0))\"";

impl Rig {
    /// Everything that a confined command prints.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.cli(&["ask", &format!("!{script}")]);
        output.stdout + &output.stderr
    }

    /// The same from a peaclaw that inherits whatever the shell command `setup` has done.
    pub fn shell_after(&self, setup: &str, script: &str) -> String {
        let ask = self.command(&["ask", &format!("!{script}")]);
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{setup} && exec \"$@\""), "sh"]).arg(ask.get_program()).args(ask.get_args());
        command.env_clear().envs(ask.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let output = command.output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    #[track_caller]
    pub fn assert_works(&self, script: &str) {
        let output = self.shell(&format!("{script}{VERDICT}"));
        assert!(output.contains("verdict=1"), "{script}\n{output}");
    }

    /// The command must run and fail in the sandbox. Returns what it printed.
    #[track_caller]
    pub fn assert_fails(&self, script: &str) -> String {
        let output = self.shell(&format!("{script}{VERDICT}"));
        assert!(output.contains("verdict=0"), "{script}\n{output}");
        output
    }

    /// The command must fail in the sandbox, and then succeed outside it.
    #[track_caller]
    pub fn assert_denied(&self, script: &str) {
        self.assert_fails(script);
        let mut twin = Command::new("bash");
        twin.args(["-c", script]).current_dir(self.workspace()).stdin(Stdio::null());
        let output = twin.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").output().unwrap();
        assert!(output.status.success(), "it fails without a sandbox too: {script}\n{output:?}");
    }
}
