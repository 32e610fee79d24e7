// The screens. Each runs the chat's own commands and shows their answers, so the two cannot drift apart.
import { call, events, SCREENS } from "./api.js";
import { arrange, button, card, fill, form, header, icon, make, reason } from "./dom.js";
import { files } from "./files.js";
import { allSettings, settings, timeZone } from "./forms.js";
import { markup } from "./markup.js";
import { choices, rowsOf } from "./messages.js";
import { discard, outgoing, send } from "./sending.js";
import { spend } from "./spend.js";

/** @import {Live, Message} from "./api.js" */
/** @import {Feed} from "./feed.js" */

/**
 * @typedef {object} Context
 * @property {Live} live
 * @property {string} detail What follows the screen's name in its address.
 * @property {(command: string, verb?: "say" | "press") => void} run Shows its answer at the top.
 * @property {() => void} expect The same for an answer to something else.
 * @property {(refresh: () => Promise<void>) => void} keepCurrent
 * @typedef {(context: Context) => HTMLElement} Part
 * @typedef {{title: string, icon: import("./dom.js").Icon, about?: string, forOwners?: boolean, parts: Part[]}} Screen
 */

/** A line that begins like a button's label becomes that button. @param {Message} message @param {(data: string) => void} press */
function listed({ body, buttons }, press) {
  const [words, left] = [markup(body), new Set(buttons)];
  for (const paragraph of words.querySelectorAll("p.plain:not(:has(a))")) {
    const lines = (paragraph.textContent ?? "").split("\n").map((line) => {
      const own = [...left].find(({ label }) => line.startsWith(label.match(/^\d+\. /)?.[0] ?? `${label} `));
      if (!own) return make("p", "plain", line);
      left.delete(own);
      const row = button("", () => press(own.data), "row");
      row.append(make("span", "", line.replace(/^\d+\. /, "")), icon("next"));
      return row;
    });
    paragraph.replaceWith(...lines);
  }
  return [words, choices([...left], press)];
}

/** A command that only lists things, kept current. @param {string} title @param {string} command @returns {Part} */
const listing =
  (title, command, /** @type {import("./api.js").Button[]} */ more = []) =>
  (context) => {
    const content = make("div", "listing");
    let shown = "";
    context.keepCurrent(async () => {
      /** @type {Message & {details?: import("./api.js").Piece[]} | null} */
      const answer = await call("look", SCREENS, { text: command });
      if (!answer || shown === JSON.stringify(answer)) return;
      shown = JSON.stringify(answer);
      const fold = content.querySelector("details") ?? make("details", "steps");
      fill(fold, make("summary", "", "Details"), markup(answer.details ?? []));
      fill(
        content,
        ...listed({ ...answer, buttons: [...more, ...answer.buttons] }, (data) => context.run(data, "press")),
        Boolean(answer.details?.length) && fold,
      );
    });
    return card(title, content);
  };

/** @param {string} title @param {string} about @param {Record<string, string>} commands By label. @returns {Part} */
const actions = (title, about, commands) => (context) => {
  const buttons = Object.entries(commands).map(([label, data]) => ({ label, data }));
  return card(
    title,
    about && make("p", "", about),
    choices(buttons, (data) => context.run(data, "press")),
  );
};

/**
 * A field whose text completes a command.
 * @param {string} title @param {string} label @param {string} action @param {Partial<HTMLInputElement>} look
 * @param {(text: string, context: Context) => void} submit
 * @returns {Part}
 */
const entry = (title, label, action, look, submit) => (context) => {
  const input = make("input", { required: true, autocomplete: "off", ...look });
  const sent = () => {
    submit(input.value.trim(), context);
    input.value = "";
  };
  return card(title, form(sent, "", make("label", "field", label, input), make("button", "main", action)));
};

/** @param {(live: Live) => boolean} holds @param {Part} part @returns {Part} */
const only = (holds, part) => (context) => (holds(context.live) ? part(context) : make("div", { hidden: true }));

/** @type {Part} */
function menu({ live }) {
  const allowed = Object.entries(ALL).filter(([, it]) => it.about && (live.is_owner || !it.forOwners));
  const link = (/** @type {[string, Screen]} */ [name, it]) =>
    make(
      "a",
      { href: `#/${name}`, className: "row" },
      icon(it.icon),
      make("span", "", it.title, make("small", "", it.about)),
      icon("next"),
    );
  return make("div", "card rows", ...allowed.map(link));
}

/** @type {(Event & {prompt: () => void}) | undefined} */
let offerToInstall;
addEventListener("beforeinstallprompt", (event) => {
  offerToInstall = /** @type {typeof offerToInstall} */ (event);
});

/** @type {Part} */
function thisDevice({ live }) {
  const signOut = () => call("out").then(() => events.dispatchEvent(new Event("signed-out")));
  const isInstalled = matchMedia("(display-mode: standalone)").matches;
  const advice = "To keep me on your home screen, choose Add to Home Screen in the browser's menu or its Share button.";
  const buttons = [
    offerToInstall && button("Install", () => offerToInstall?.prompt()),
    live.can_sign_out && button("Sign out", signOut),
  ];
  return card(
    "This device",
    !isInstalled && !offerToInstall && make("p", "", advice),
    make("div", "choices", ...buttons),
  );
}

const SECRET = { type: "password" };

/** @param {string} text @param {Context} context */
function giveKey(text, { run }) {
  // Of two words, `/secret` would take the first for a name, and show it.
  if (/^\S*:\/\/|^(localhost|127\.|\/secret\s)/.test(text)) run(text);
  else if (/^\S{20,}$/.test(text)) run(`/secret ${text}`);
  else throw new Error("That is not a whole key or address. Each is one long word, with no spaces. Copy it again.");
}

/** Some answers ask for a reply, and a screen has no message box. @param {string} words @param {Context} context @returns {import("./dom.js").Row[]} */
function replyTo(words, context) {
  const rename = words.match(/\/people name .+? = (?=NEW NAME)/)?.[0];
  const part = rename
    ? entry("", "Their new name", "Save the name", {}, (name, { run }) => run(rename + name))
    : words.includes("code_challenge=") &&
      entry("", "The address of the page that did not load", "Finish signing in", SECRET, giveKey);
  return part ? [{ key: rename ?? "sign-in", make: () => part(context) }] : [];
}

/** @type {Part} */
function modelNews(context) {
  const element = card("");
  context.keepCurrent(async () => {
    if (context.live.needs_model)
      fill(
        element,
        make("h2", "", "Welcome"),
        make("p", "", "I have no model to think with yet. Sign in to one, or give me a key."),
      );
    else if (!element.querySelector("a"))
      fill(
        element,
        make("p", "", "I have a model to think with."),
        make("a", { href: "#/chat/", className: "button main" }, "Go to the chat"),
      );
  });
  return element;
}

const CHAT_APPS = ["Telegram", "WhatsApp", "Signal", "Discord", "Slack", "Matrix", "IRC", "Feishu"];
const RARELY_SET = "api_root|poll_timeout|pace|rate_window";
const ABOUT_CHAT_APPS =
  "For Telegram, send /newbot there to @BotFather, and save its token here with a phrase that you make up. Then send " +
  "that phrase to your new bot. For WhatsApp, create an agent there under Settings > Agents, save the API key from " +
  "its Chat info here, and write to it.";

/** @type {Record<string, Screen>} */
const ALL = {
  more: { title: "More", icon: "sliders", parts: [menu, thisDevice] },
  jobs: {
    title: "Reminders and jobs",
    icon: "bell",
    parts: [
      timeZone,
      listing("", "/jobs"),
      entry(
        "New reminder",
        "When, and what",
        "Remind me",
        { placeholder: "tomorrow 9:00 call the dentist" },
        (text) => {
          // It comes where it was asked for.
          send("", "say", `/remind ${text}`);
          location.assign("#/chat/");
        },
      ),
    ],
  },
  files: { title: "Files and notes", icon: "folder", parts: [files] },
  model: {
    title: "Model",
    icon: "spark",
    about: "What I think with, keys and signing in",
    forOwners: true,
    parts: [
      modelNews,
      timeZone,
      actions("Sign in", "ChatGPT uses your Plus or Pro plan, and answers only you. OpenRouter is paid by use.", {
        "Continue with ChatGPT": "/signin chatgpt",
        "Sign in to OpenRouter": "/signin openrouter",
      }),
      entry("Give me a key", "An API key, or the address that a sign-in ended on", "Use it", SECRET, giveKey),
      settings("Which model", /^agent\.(model|fallbacks)$/),
      settings("Voice and pictures", /^media\.\w+_model$/, true),
    ],
  },
  channels: {
    title: "Chat apps",
    icon: "chat",
    about: "Telegram, WhatsApp and others",
    forOwners: true,
    parts: [
      () => card("", make("p", "", ABOUT_CHAT_APPS)),
      ...CHAT_APPS.map((app) => settings(app, new RegExp(`^${app}\\.(?!${RARELY_SET})\\w+$`, "i"), true)),
    ],
  },
  people: {
    title: "People",
    icon: "people",
    about: "Family, guests and who is waiting",
    forOwners: true,
    parts: [
      listing("", "/people"),
      entry("Add family with no chat app", "Their name", "Make their link", {}, (name, { run }) =>
        run(`/page invite ${name}`),
      ),
      settings("Limits for guests", /^guests\./, true),
    ],
  },
  approvals: {
    title: "Approvals",
    icon: "shield",
    about: "What I am asking, and what you have allowed",
    forOwners: true,
    parts: [
      listing("", "/approvals"),
      settings("When I ask", /^(approvals\.|exec\.(ask|allow_hosts)$|web\.allow_hosts$)/, true),
    ],
  },
  budget: {
    title: "Spend and budget",
    icon: "bars",
    about: "What I have cost, and the daily limit",
    forOwners: true,
    parts: [
      spend,
      listing("Today's budget", "/budget", [{ label: "Allow more today", data: "/budget raise" }]),
      settings("Limits", /^budget\./, true),
    ],
  },
  backups: {
    title: "Backups",
    icon: "box",
    about: "A locked copy of all that I keep",
    forOwners: true,
    parts: [
      actions(
        "",
        "A backup has our conversations, your reminders, my notes and my settings. Only its passphrase opens it.",
        {
          "Turn on backups": "/backup on",
          "Make one now": "/backup",
          "Choose a USB drive": "/backup drive",
        },
      ),
      settings("When and where", /^backup\./, true),
    ],
  },
  undo: {
    title: "Undo",
    icon: "undo",
    about: "Take back changes to files, jobs or settings",
    forOwners: true,
    parts: [
      actions("Files and jobs", "I show what would change before anything does.", {
        "My last change": "/undo",
        "Earlier changes": "/undo list",
      }),
      actions("Settings", "", { "Take back the last change of settings": "/config undo" }),
    ],
  },
  skills: {
    title: "Skills",
    icon: "book",
    about: "What I know how to do",
    forOwners: true,
    parts: [listing("", "/skills")],
  },
  devices: {
    title: "Devices",
    icon: "phone",
    about: "What is signed in to this page",
    parts: [listing("", "/page devices")],
  },
  health: {
    title: "Health",
    icon: "pulse",
    about: "How I am doing",
    parts: [
      listing("", "/status"),
      only(
        (live) => live.is_owner,
        actions("", "", { "Look for faults": "/doctor", "Show my log": "/logs", Restart: "/restart" }),
      ),
    ],
  },
  settings: {
    title: "All settings",
    icon: "sliders",
    about: "Everything that can be changed",
    forOwners: true,
    parts: [allSettings],
  },
};

/** @param {Feed} feed @param {string} name @param {string} detail @returns {import("./page.js").View} */
export function screen(feed, name, detail) {
  const { title, about, forOwners, parts } = Object.hasOwn(ALL, name) ? ALL[name] : ALL.more;
  const answers = make("div", { className: "answers", role: "status" });
  const reply = make("div", "reply");
  const column = make("div", "column", answers, reply);
  const scroller = make("div", "scroller", column);
  const up = about ? "#/more" : detail ? `#/${name}/${encodeURIComponent(detail.replace(/[^/]*\/?$/, ""))}` : "";
  const element = make("div", "view screen", header(title, up), scroller);
  /** @type {(() => Promise<void>)[]} */
  const refreshes = [];
  /** Answers that are no longer shown. @type {Set<string | null>} */
  let old = new Set();
  /** @type {Context | undefined} */
  let context;
  let [isRefreshing, isStale] = [false, false];

  function expect() {
    old = new Set(feed.items().map((item) => item.id));
    scroller.scrollTop = 0;
    // What was pressed may go, and the answer's buttons come next after the title.
    element.querySelector("h1")?.focus();
  }

  /** @param {Live} live */
  function begin(live) {
    old = new Set(feed.items().flatMap(({ id }) => (id && feed.unread.includes(id) ? [] : [id])));
    /** @type {Context["run"]} */
    const run = (command, verb = "say") => {
      expect();
      send(SCREENS, verb, command);
    };
    const made = { live, detail, run, expect, keepCurrent: refreshes.push.bind(refreshes) };
    if (forOwners && !live.is_owner) column.append(card("", make("p", "", "Only an owner can see this.")));
    else column.append(...parts.map((part) => part(made)));
    return made;
  }

  async function refresh() {
    isStale = isRefreshing;
    if (isRefreshing) return;
    isRefreshing = true;
    await Promise.allSettled(refreshes.map((work) => work()));
    isRefreshing = false;
    if (isStale) refresh();
  }

  function update() {
    if (!feed.live) return;
    context = Object.assign(context ?? begin(feed.live), { live: feed.live });
    const isAnswer = (/** @type {import("./api.js").Item} */ item) =>
      item.id && item.kind !== "user" && !old.has(item.id);
    const rows = rowsOf(SCREENS, feed.items().filter(isAnswer), undefined, false);
    const unsent = outgoing.filter((sent) => sent.conversation === SCREENS);
    for (const sent of unsent.filter(({ failure }) => failure)) {
      rows.push({
        key: sent.id,
        make: () =>
          make(
            "article",
            "said failure",
            reason(sent.failure),
            button("Close", () => discard(sent)),
          ),
      });
    }
    if (!rows.length && (unsent.length || feed.live.is_busy))
      rows.push({ key: "wait", make: () => make("article", "said", "One moment…") });
    arrange(answers, rows);
    arrange(reply, replyTo(answers.textContent ?? "", context));
    feed.markRead();
    refresh();
  }
  // A press among the answers leads on from them.
  answers.addEventListener(
    "click",
    ({ target }) => target instanceof HTMLButtonElement && target.textContent !== "Details" && expect(),
    true,
  );
  return { element, update };
}
