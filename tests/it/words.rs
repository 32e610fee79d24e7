//! What peaclaw itself says is plain, and the exact thing is behind Details.

use crate::support::*;

#[test]
fn details_outlast_a_restart_and_stay_in_their_chat() {
    let rig = Rig::new().started();
    rig.configure("[agent]\nmax_roundz = 3");
    let notice = rig.expect(OWNER, "My settings file has a mistake");
    assert!(!notice.text.contains("max_roundz"), "{}", notice.text);
    wait_until(|| status(&rig)["unsent"] == 0);
    rig.restart();
    assert!(details(&rig, &notice).contains("max_roundz"));
    assert!(rig.ask(OWNER, "/details").text.contains("max_roundz"));
    rig.telegram.say_in(GROUP, OWNER, &notice.buttons[0].1);
    rig.expect(GROUP, "I no longer have those details.");
}
