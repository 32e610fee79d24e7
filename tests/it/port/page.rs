//! The page's side of the port, as its script uses it. `just page` has real browsers use the script.

use super::*;

/// What a device sends with each request.
struct Browser<'a> {
    open: &'a Open,
    cookie: String,
}

impl<'a> Browser<'a> {
    #[track_caller]
    fn with(open: &'a Open, secret: &str) -> Self {
        let answer = sign_in(open, secret);
        let cookie = answer.head.lines().find_map(|line| line.strip_prefix("set-cookie: "));
        let cookie = cookie.unwrap_or_else(|| panic!("{answer:?}"));
        assert!(cookie.contains("HttpOnly; SameSite=Strict"), "{cookie}");
        Self { open, cookie: format!("Cookie: other=1; {}", cookie.split(';').next().unwrap()) }
    }

    /// By the link that `/page` gives in this chat.
    fn of(open: &'a Open, chat: i64) -> Self {
        Self::with(open, &code_for(open, chat))
    }

    fn call(&self, verb: &str, body: Value) -> Answer {
        self.open.request(&format!("POST /page/{verb}"), &[&self.cookie], &body.to_string())
    }

    fn get(&self, path: &str) -> Answer {
        self.open.request(&format!("GET /page/file?path={path}"), &[&self.cookie], "")
    }

    #[track_caller]
    fn say(&self, conversation: &str, text: &str) {
        let answer =
            self.call(&format!("say?in={conversation}"), json!({"id": fastrand::u32(..).to_string(), "text": text}));
        assert_eq!(answer.status, 200, "{answer:?}");
    }

    #[track_caller]
    fn press(&self, item: &Value, label: &str) {
        let button = item["buttons"].as_array().unwrap().iter().find(|button| button["label"] == label).unwrap();
        assert_eq!(self.call("press", json!({"id": label, "text": button["data"]})).status, 200);
    }

    fn news(&self, conversation: &str) -> Value {
        self.call(&format!("news?in={conversation}"), json!({})).json()
    }

    fn items(&self, conversation: &str) -> Vec<Value> {
        self.news(conversation)["stored"]["stretch"]["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn expect(&self, conversation: &str, fragment: &str) -> Value {
        let is_it = |item: &Value| item["id"].is_string() && item["kind"] != "user" && words(item).contains(fragment);
        wait_for(|| self.items(conversation).into_iter().rfind(is_it))
    }

    /// Each item's kind and words.
    fn screen(&self, conversation: &str) -> Vec<String> {
        let line = |item: &Value| format!("{}: {}", item["kind"].as_str().unwrap(), words(item));
        self.items(conversation).iter().map(line).collect()
    }
}

fn sign_in(open: &Open, secret: &str) -> Answer {
    open.request("POST /page/in", &[], &json!({"text": secret, "name": "Firefox on Android"}).to_string())
}

fn code_for(open: &Open, chat: i64) -> String {
    let links = || open.rig.telegram.showing(chat, "/#code=");
    let before = links().len();
    open.rig.telegram.say(chat, "/page");
    let text = wait_for(|| links().get(before).cloned()).text;
    let link = format!("http://127.0.0.1:{}/#code=", open.held.port);
    text.split_once(&link).unwrap_or_else(|| panic!("{text}")).1[..12].to_owned()
}

fn words(item: &Value) -> String {
    let pieces = item["body"].as_array().unwrap().iter().chain(item["files"].as_array().unwrap());
    pieces.filter_map(Value::as_str).collect()
}

#[test]
fn a_reminder_waits_where_it_was_asked_for_until_any_device_has_read_it() {
    let open = Open::new("");
    let (phone, laptop) = (Browser::of(&open, OWNER), Browser::of(&open, OWNER));
    phone.say("garden", "/remind 1s water the peas");
    let reminder = laptop.expect("garden", "Reminder: water the peas");
    assert_eq!(reminder["kind"], "reminder");
    assert!(laptop.news("")["live"]["unread"]["garden"] == 2 && !laptop.screen("").concat().contains("peas"));
    assert!(!open.rig.cli(&["ask", "/status"]).stderr.contains("peas"));
    open.rig.restart();
    open.wait_opened(2);
    let unread = phone.news("garden")["stored"]["unread_ids"].take();
    assert_eq!(unread[1], reminder["id"]);
    let status = || open.rig.cli(&["cron", "list", "--all", "--json"]).ok();
    assert!(status().contains("sending"), "{}", status());

    phone.call("read?in=garden", json!({"names": unread}));
    assert_eq!(laptop.news("garden")["live"]["unread"], json!({}));
    assert!(!status().contains("sending") && open.rig.telegram.showing(OWNER, "peas").is_empty());
    assert_eq!(laptop.expect("garden", "Reminder: water the peas"), reminder);
    laptop.press(&reminder, "Snooze");
    phone.expect("", "Snoozed");
}

#[test]
fn a_conversation_shows_each_thing_once_and_whole_and_no_prompt_wording() {
    let (open, gate) = (Open::new(""), Gate::new());
    let page = Browser::with(&open, KEY);
    let long = "Eight by".repeat(4000);
    std::fs::write(open.rig.workspace().join("a.csv"), "peas,3\n").unwrap();
    let replies =
        [Reply::exec("echo ran"), Reply::text(format!("{long}\nMEDIA:a.csv")), Reply::error(401, "no such key")];
    open.rig.model.script(replies);
    let message = json!({"id": "one", "text": "hello", "names": ["my list.txt"]});
    let upload = open.request("POST /page/upload?id=one&place=0&name=my+list.txt", &[&page.cookie], "milk");
    assert_eq!([upload.status, page.call("say", message.clone()).status, page.call("say", message).status], [200; 3]);
    page.expect("", "a.csv");
    page.say("", "/new");
    page.expect("", "New conversation");
    page.say("", "again");
    wait_until(|| page.screen("").last().unwrap().starts_with("failure: "));
    open.rig.model.script([Reply::text("half of a rather long answer, and then the rest of it").held_midway(&gate)]);
    page.say("", "go on");
    let live =
        wait_for(|| Some(page.news("")["live"].take()).filter(|live| live["draft"].to_string().contains("half")));
    assert!(words(&live["waiting"][0]) == "go on" && live["is_busy"] == true, "{live}");
    page.say("", "/stop");
    wait_until(|| page.screen("").contains(&"user: go on".to_owned()));

    let screen = page.screen("");
    let kinds: Vec<_> = screen.iter().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(kinds.join(" "), "user files tool tool assistant shown command shown user failure user command stop");
    assert_eq!([&screen[0], &screen[4]], ["user: hello", &format!("assistant: {long}")]);
    assert_eq!(page.get(screen[1].trim_start_matches("files: ")).body, "milk");
    let download = page.get("a.csv");
    assert!(download.body == "peas,3\n" && download.head.contains("attachment; filename"), "{download:?}");
    assert_eq!(
        [page.get("../overlay.json").status, open.request("GET /page/file?path=a.csv", &[], "").status],
        [404, 401]
    );
}

#[test]
fn history_is_reached_from_its_end_and_can_be_searched_and_deleted() {
    let open = Open::new("");
    let page = Browser::with(&open, KEY);
    page.say("trip", "Plan the trip to Dresden, ping-a");
    page.expect("trip", "pong-a.");
    (0..30).for_each(|_| page.say("trip", "/whoami"));
    let newest = page.news("trip")["stored"]["stretch"].take();
    let earlier = page.call("earlier?in=trip", json!({"number": newest["from"]})).json();
    assert_eq!([&newest["has_earlier"], &earlier["has_earlier"]], [true, false]);
    let count = |stretch: &Value| stretch["items"].as_array().unwrap().len();
    assert_eq!((words(&earlier["items"][1]).as_str(), count(&earlier) + count(&newest)), ("pong-a.", 62));

    let list = |text: &str| page.call("list", json!({"text": text})).json();
    assert_eq!([&list("")[0]["id"], &list("")[0]["title"]], ["trip", "Plan the trip to Dresden, ping-a"]);
    assert_eq!((list("dresd PLAN")[0]["number"].as_u64(), list("Hamburg")), (Some(0), json!([])));
    assert_eq!(page.call("delete?in=trip", json!({})).status, 200);
    assert_eq!((list(""), page.news("")["live"]["unread"].take()), (json!([]), json!({})));
}

#[test]
fn a_link_works_once_and_each_device_can_be_signed_out() {
    let open = Open::new("");
    let code = code_for(&open, OWNER);
    let (phone, by_token) = (Browser::with(&open, &code.to_lowercase()), Browser::with(&open, KEY));
    assert_eq!([sign_in(&open, &code).status, open.request("POST /page/news", &[], "{}").status], [401, 401]);
    assert_eq!(open.request("POST /page/news", &[&phone.cookie, "Origin: http://localhost:1"], "{}").status, 403);
    assert_eq!(open.status(&[&phone.cookie]), 401, "a device has no use of the API");

    // The code that is shown on the page is in its outbox alone.
    phone.say("", "/page");
    let unread = words(&phone.news("")["stored"]["unread"][0]);
    let code = &unread.split_once("#code=").unwrap().1[..12];
    assert!(!phone.screen("").concat().contains(code));
    let laptop = Browser::with(&open, code);
    let devices = phone.call("look", json!({"text": "/page devices"})).json();
    phone.press(&devices, devices["buttons"][0]["label"].as_str().unwrap());
    assert_eq!([&phone, &laptop, &by_token].map(|it| it.call("news", json!({})).status), [200, 401, 200]);

    reload(&open.rig, "[gateway]\ntoken = 'quite-another-token'");
    open.wait_opened(2);
    assert_eq!([&phone, &by_token].map(|it| it.call("news", json!({})).status), [200, 401]);
    let mark = phone.news("")["mark"].take();
    std::thread::scope(|scope| {
        let (address, cookie) = (open.connect(), &phone.cookie);
        let waiting = json!({"number": 0, "mark": mark}).to_string();
        let other_tab = scope.spawn(move || exchange(address, "POST /page/news", &[cookie], &waiting));
        phone.call("out", json!({}));
        assert_eq!(other_tab.join().unwrap().status, 401);
    });
    (0..10).for_each(|_| drop(sign_in(&open, "AAAAAAAAAAAA")));
    assert_eq!(sign_in(&open, &code_for(&open, OWNER)).status, 429);
}

#[test]
fn a_device_has_its_person_s_rights_and_no_more() {
    let open = Open::new("");
    make_guest(&open.rig, STRANGER);
    let (owner, guest) = (Browser::of(&open, OWNER), Browser::of(&open, STRANGER));
    owner.say("plans", "the surprise party, ping-a");
    owner.expect("plans", "pong-a.");
    guest.say("plans", "ping-b");
    guest.expect("plans", "pong-b.");
    assert!(!open.rig.model.last().tools.contains(&"exec".to_owned()));
    assert!(!guest.screen("plans").concat().contains("party"));
    assert_eq!(guest.call("list", json!({"text": "party"})).json(), json!([]));
    assert_eq!(owner.call("list", json!({"text": "ping-b"})).json(), json!([]));
    let owners_session = format!("news?in=agent:main:telegram:direct:{OWNER}");
    let edits = json!({"edits": [{"key": "guests.messages_per_hour", "value": "9999"}]});
    for (verb, body) in
        [(&*owners_session, json!({})), ("usage", json!({})), ("settings", json!({})), ("revise", edits)]
    {
        assert_eq!(guest.call(verb, body).status, 400, "{verb}");
    }
    assert_eq!([&owner, &guest].map(|it| it.get("USER.md").status), [200, 404]);
    let devices =
        |of: &Browser| of.call("look", json!({"text": "/page devices"})).json()["buttons"].as_array().unwrap().len();
    assert_eq!([devices(&owner), devices(&guest)], [4, 2]);

    guest.call("write?in=screens", json!({"name": "list.md", "text": "peas"}));
    wait_until(|| guest.get("list.md").body == "peas");
    assert!(
        guest.call("folder", json!({})).body.contains("list.md")
            && !guest.call("folder", json!({})).body.contains("USER")
    );
    open.rig.cli(&["pairing", "revoke", "telegram", &STRANGER.to_string()]).ok();
    assert_eq!(guest.call("news", json!({})).status, 401);
}

#[test]
fn secrets_and_forms_change_the_settings_and_leave_nothing_on_the_page() {
    let open = Open::new("");
    let page = Browser::with(&open, KEY);
    page.say("", "/secret SOME_KEY hush-hush-hush");
    page.expect("", "SOME_KEY");
    let edit = |key: &str, value: &str| json!({"key": key, "value": value});
    let revise = |edits: &[Value]| page.call("revise", json!({"edits": edits})).status;
    assert_eq!(revise(&[edit("budget.daily_usd", "7"), edit("agent.max_rounds", "\"many\"")]), 400);
    assert_eq!(revise(&[edit("budget.daily_usd", "8"), edit("backup.passphrase", "hush-hush-hush and more")]), 200);
    let described = page.call("settings", json!({})).json();
    let of = |key: &str| described["settings"].as_array().unwrap().iter().find(|it| it["key"] == key).unwrap();
    assert!(of("budget.daily_usd")["value"] == "8" && of("backup.passphrase")["is_set"] == true);
    assert!(!format!("{described}{}", page.news("")).contains("hush") && open.rig.model.requests().is_empty());

    page.say("", "ping-a");
    page.expect("", "pong-a.");
    let mut usage = page.call("usage", json!({})).json();
    assert_eq!(usage.as_object_mut().unwrap().remove("date").unwrap(), usage["by_day"][0]["day"]);
    assert_eq!(usage, serde_json::from_str::<Value>(&open.rig.cli(&["usage", "--days", "30", "--json"]).ok()).unwrap());
}

#[test]
fn what_a_person_said_in_one_conversation_is_found_from_their_others() {
    let open = Open::new("");
    let page = Browser::of(&open, OWNER);
    page.say("car", "The spare key is under the blue flowerpot, ping-a");
    page.expect("car", "pong-a.");
    open.rig.model.script([Reply::call("memory_search", json!({"query": "spare key"})), Reply::text("Found.")]);
    page.say("other", "look it up");
    page.expect("other", "Found.");
    assert!(open.rig.model.last().results[0].contains("flowerpot"));
}

#[test]
fn family_have_the_family_s_notes_whether_or_not_they_have_a_chat_app() {
    let open = Open::new("");
    make_guest(&open.rig, STRANGER);
    let (owner, by_chat) = (Browser::of(&open, OWNER), Browser::of(&open, STRANGER));
    open.rig.write("family-notes/shopping.md", "peas");
    assert_eq!(by_chat.get("family-notes/shopping.md").status, 404);
    owner.say("", &format!("/people family User{STRANGER}"));
    owner.expect("", "is now family");
    by_chat.say("", "/page invite Eve");
    by_chat.expect("", "An owner adds family");
    owner.say("", &format!("/page invite User{STRANGER}"));
    owner.expect("", "They get their link by sending me /page");

    owner.say("new", "/page invite Oma");
    let link = words(&owner.news("new")["stored"]["unread"][0]);
    let oma = Browser::with(&open, &link.split_once("#code=").unwrap().1[..12]);
    for member in [&by_chat, &oma] {
        assert_eq!((member.get("family-notes/shopping.md").body.as_str(), member.get("USER.md").status), ("peas", 404));
    }
    let tell = Reply::call("message", json!({"action": "send", "target": "Oma", "message": "Lunch is at one"}));
    open.rig.model.script([tell, Reply::text("Told her.")]);
    by_chat.say("lunch", "Tell Oma that lunch is at one");
    oma.expect("", "Lunch is at one");
    assert_eq!(oma.screen("").concat().matches("Lunch is at one").count(), 1);
    let by_token = Browser::with(&open, KEY);
    let found = |text| by_token.call("list", json!({"text": text})).json().as_array().unwrap().len();
    assert_eq!([found("lunch"), found("is now family")], [0, 1], "members' conversations are their own");
    owner.say("", "/people remove Oma");
    assert_eq!(oma.call("news", json!({})).status, 401);
}

#[test]
fn the_page_is_closed_until_an_owner_opens_it() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    rig.telegram.say(STRANGER, "/page on");
    rig.expect(STRANGER, "My owner can open it");
    rig.telegram.say(OWNER, "/page");
    assert_eq!(rig.expect(OWNER, "My web page is closed").buttons[0].1, "/page on");
    assert!(!rig.log().contains("the port is open"));
}
