//! The morning brief and the skills that it calls. `just interop jobs calendars` tries them against other programs.

use super::installed_path;
use crate::schedule::{jobs, tool};
use crate::support::*;
use crate::tools::{assert_has, exec, obedient};

const FEED: &str = "<rss><channel><title>News</title><item><title>Peas are up</title></item></channel></rss>";

/// A Windows zone with and without its rules, a moved and a cancelled occurrence, and all-day events.
const CALENDAR: &str = "BEGIN:VCALENDAR
BEGIN:VTIMEZONE\nTZID:Customized Time Zone
BEGIN:STANDARD\nDTSTART:16010101T020000\nTZOFFSETFROM:-0400\nTZOFFSETTO:-0500
RRULE:FREQ=YEARLY;BYDAY=1SU;BYMONTH=11\nEND:STANDARD
BEGIN:DAYLIGHT\nDTSTART:16010101T020000\nTZOFFSETFROM:-0500\nTZOFFSETTO:-0400
RRULE:FREQ=YEARLY;BYDAY=2SU;BYMONTH=3\nEND:DAYLIGHT\nEND:VTIMEZONE
BEGIN:VEVENT\nUID:a\nSUMMARY:Call\\, week\n ly\nDTSTART;TZID=\"Customized Time Zone\":20200106T090000
DURATION:PT30M\nRRULE:FREQ=WEEKLY\nBEGIN:VALARM\nSUMMARY:Alarm\nEND:VALARM\nEND:VEVENT
BEGIN:VEVENT\nUID:b\nSUMMARY:Walk\nDTSTART;TZID=GMT Standard Time:20300305T070000
DTEND;TZID=GMT Standard Time:20300305T080000\nRRULE:FREQ=DAILY;UNTIL=20300308T070000Z
EXDATE;TZID=GMT Standard Time:20300306T070000\nEND:VEVENT
BEGIN:VEVENT\nUID:b\nRECURRENCE-ID:20300307T070000Z\nSUMMARY:Late walk\nDTSTART:20300309T100000Z\nEND:VEVENT
BEGIN:VEVENT\nUID:c\nSUMMARY:Fair\nDTSTART;VALUE=DATE:20290304\nDTEND;VALUE=DATE:20290307
RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=SA,SU;BYSETPOS=2\nEND:VEVENT
BEGIN:VEVENT\nUID:d\nSUMMARY:Spoilt\nDTSTART:soon\nEND:VEVENT
BEGIN:VEVENT\nUID:e\nSUMMARY:Blank\nDTSTART:\nEND:VEVENT
BEGIN:VEVENT\nUID:f\nSUMMARY:Over\nDTSTART:20200101T090000Z\nRRULE:FREQ=DAILY;UNTIL=20200102T090000+0100\nEND:VEVENT
BEGIN:VEVENT\nUID:g\nSUMMARY:Mixed\nDTSTART:20200101T090000\nRRULE:FREQ=DAILY;COUNT=3\nEND:VEVENT
BEGIN:VEVENT\nUID:g\nRECURRENCE-ID;RANGE=THISANDFUTURE:20200102T080000Z\nDTSTART:20200102T100000\nEND:VEVENT
END:VCALENDAR
";

fn serving(body: &'static str) -> Server {
    Server::new(Scheme::Http, move |exchange| {
        exchange.answer(200, &[], if exchange.path == "/login" { "<html>Sign in</html>" } else { body })
    })
}

fn allowing(server: &Server) -> String {
    format!("exec.allow_hosts = ['{}']", server.url.trim_start_matches("http://"))
}

#[test]
fn a_calendar_is_read_with_nothing_installed() {
    let server = serving(CALENDAR);
    let key = format!("skills.entries.calendar.api_key = '{0}/basic.ics {0}/login'", server.url);
    let rig = obedient(&format!("timezone = 'Europe/Berlin'\n{key}\n{}", allowing(&server)));
    let listed =
        exec(&rig, &format!("python3 {}/run.py list 8 2030-03-04", installed_path(&rig, ".built-in/calendar")));
    let events = "2030-03-03 Sun (all day until 2030-03-05) Fair
2030-03-04 Mon 15:00-15:30 Call, weekly
2030-03-05 Tue 08:00-09:00 Walk
2030-03-08 Fri 08:00-09:00 Walk
2030-03-09 Sat 11:00-11:00 Late walk
2030-03-11 Mon 14:00-14:30 Call, weekly";
    assert!(listed.trim_end().ends_with(events), "{listed}");
    assert_has(&listed, "gives no calendar");
    for event in ["Spoilt", "Blank", "Mixed"] {
        assert_has(&listed, &format!("Could not read the event {event}"));
    }
    assert!(!listed.contains("Over"), "{listed}");
}

#[test]
fn the_brief_has_the_tools_that_it_names_and_a_trial_uses_up_no_headline() {
    let server = serving(FEED);
    let rig = Rig::new().with(&allowing(&server)).started();
    let skill = std::fs::read_to_string(installed_path(&rig, ".built-in/morning-brief/SKILL.md")).unwrap();
    let job: Value = serde_json::from_str(skill.split("```").nth(1).unwrap().trim_start_matches("json")).unwrap();
    tool(&rig, OWNER, json!({"action": "add", "job": job}));
    let id = jobs(&rig)[0]["id"].as_str().unwrap().to_owned();

    let feeds = format!("python3 {}/run.py new {}/rss", installed_path(&rig, ".built-in/feeds"), server.url);
    let headlines = |tag: &str, words: &[&str]| {
        rig.model.script([Reply::exec(&feeds), Reply::text(tag)]);
        rig.cli(&[&["cron"], words].concat()).ok();
        rig.expect(OWNER, tag);
        rig.model.last().results.concat()
    };
    assert_has(&headlines("tried", &["run", &id]), "Peas are up");
    let request = rig.model.last();
    assert!(
        ["exec", "web_fetch"].iter().all(|name| request.schemas.iter().any(|it| it == name)),
        "{:?}",
        request.schemas
    );
    assert_has(&headlines("first day", &["edit", &id, "--at", "0s"]), "Peas are up");
    assert!(!headlines("second day", &["edit", &id, "--at", "1s"]).contains("Peas"));

    // In a group it would run as a guest.
    rig.cli(&["cron", "edit", &id, "--every", "9h", "--to", &GROUP.to_string()]).ok();
    let reworded = json!({"payload": {"message": "Use exec to list the calendar."}});
    assert_has(&tool(&rig, OWNER, json!({"action": "update", "jobId": id, "job": reworded})), "without exec");
}
