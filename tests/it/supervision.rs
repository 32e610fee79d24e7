//! Channels that stall or stay down. libfaketime makes the gateway's minutes pass in seconds.

use crate::support::*;

const WORK_TOKEN: &str = "987654321:AAsimulatedTokenForLoopbackOnly_0002";

fn two_channels() -> (Rig, Telegram) {
    let work = Telegram::with_token(Scheme::Http, WORK_TOKEN);
    let bots = format!(
        "[telegram]\npoll_timeout = '1s'\n[telegram.bots.work]\ntoken = '{WORK_TOKEN}'\napi_root = '{}'",
        work.server.url
    );
    let rig = Rig::new().with(&bots).with_env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
    (rig.with_env("FAKETIME", "+0 x30").with_env("NO_FAKE_STAT", "1"), work)
}

#[test]
fn a_channel_that_stalls_is_started_afresh_in_the_same_process() {
    if !installed("faketime") {
        return;
    }
    let (rig, work) = two_channels();
    // A socket's own time-out is not sped up, so this outlasts the gateway's patience.
    work.fail("getUpdates", Fault::hang());
    work.say(OWNER, "/whoami");
    rig.start();
    work.expect(OWNER, "You are 1001 on telegram-work");
    let log = rig.log();
    assert!(log.contains("it stalled, so I am starting it afresh channel=telegram-work"), "{log}");
    assert_eq!(log.matches(" started; ").count(), 1);
}

#[test]
fn a_channel_that_stays_down_is_reported_once_on_another_and_so_is_its_return() {
    if !installed("faketime") {
        return;
    }
    let (rig, work) = two_channels();
    work.fail("getUpdates", Fault::api(401, "Unauthorized").always());
    rig.start();
    let notice = details(&rig, &rig.expect(OWNER, "I have lost my connection to Telegram (work)"));
    assert!(notice.contains("rejects the bot token"), "{notice}");
    let tries = work.calls("getUpdates").len();
    wait_until(|| work.calls("getUpdates").len() > tries + 2);
    work.heal();
    rig.expect(OWNER, "My connection to Telegram (work) is back.");
    assert_eq!(rig.telegram.showing(OWNER, "connection to Telegram (work)").len(), 2);
}

#[test]
fn a_channel_that_is_thrown_out_each_time_it_connects_is_down_too() {
    if !installed("faketime") {
        return;
    }
    let (rig, work) = two_channels();
    work.fail("getUpdates", Fault::drop().when(|poll| poll["timeout"] != 0).always());
    rig.start();
    rig.expect(OWNER, "I have lost my connection to Telegram (work)");
    assert!(rig.log().matches("listening channel=telegram-work").count() > 1);
}
