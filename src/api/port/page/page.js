// Text reaches the document only as text nodes: the content policy refuses any assignment of markup.
const $ = (id) => document.getElementById(id);
const MOST_BYTES = 5e6;
const DECISIONS = { "allow-once": "Allow once", "allow-always": "Always", deny: "Deny" };
const waiting = new Map();
const runs = new Map();
const questions = new Map();
let socket;
let tab = "Chat";
let session = sessionStorage.session ?? "agent:main:main";
let secret = sessionStorage.secret ?? localStorage.secret;
// The time of the transcript's end as the log has it.
let seen;
let unread = [];

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

async function attempt(work) {
  complain("");
  try {
    await work();
  } catch (error) {
    complain(error.message);
  }
}

const button = (label, work) => Object.assign(make("button", "", label), { onclick: () => attempt(work) });
const card = (title, detail, ...actions) =>
  make("div", "card", make("b", "", title), make("small", "", detail), make("div", "actions", ...actions));
const when = (ms) => new Date(ms).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const forget = () => [localStorage, sessionStorage].forEach((storage) => storage.removeItem("secret"));
const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

// Code, bold, headings and addresses. A link shows where it leads, and no picture is loaded.
function markdown(text) {
  const marks = /(`[^`\n]+`|\*\*[^*\n]+\*\*|^#{1,6} .+|https?:\/\/[^\s<>()]*[^\s<>().,;:!?])/m;
  const inline = (part, index) => {
    if (index % 2 === 0) return part;
    if (part[0] === "`") return make("code", "", part.slice(1, -1));
    if (part[0] !== "h") return make("b", "", part.replace(/^#+ |\*\*/g, ""));
    return Object.assign(make("a", "", part), { href: part, target: "_blank", rel: "noreferrer" });
  };
  const blocks = text.split(/\n*^```.*\n*/m);
  return blocks.flatMap((block, index) => (index % 2 ? make("pre", "", block) : block.split(marks).map(inline)));
}

function call(method, params) {
  return new Promise((resolve, reject) => {
    if (socket.readyState !== WebSocket.OPEN) throw new Error("There is no connection to peaclaw.");
    const id = newId();
    waiting.set(id, { resolve, reject });
    socket.send(JSON.stringify({ type: "req", id, method, params }));
  });
}

// The server is always the page's own. Nothing is taken from a link.
function connect() {
  $("state").textContent = "Connecting…";
  socket = new WebSocket(`${location.protocol.replace("http", "ws")}//${location.host}${location.pathname}`);
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    if (frame.type === "event") return events[frame.event]?.(frame.payload);
    waiting.get(frame.id)?.[frame.ok ? "resolve" : "reject"](frame.payload ?? frame.error);
    waiting.delete(frame.id);
  };
  socket.onclose = ({ code }) => {
    waiting.forEach(({ reject }) => reject(new Error("The connection broke.")));
    [waiting, runs, questions].forEach((map) => map.clear());
    $("questions").replaceChildren();
    $("state").textContent = code === 1008 ? "" : "Offline. Trying again…";
    seen = undefined;
    if (code !== 1008) setTimeout(connect, 3000);
  };
}

function keepingEnd(change) {
  const log = $("log");
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

function say(kind, text) {
  const element = make("div", kind, ...(kind === "assistant" ? markdown(text).filter(Boolean) : [text]));
  element.dataset.text = text.trim();
  keepingEnd(() => $("log").append(element));
  return element;
}

// Redraws only if the conversation has gone on elsewhere, since a turn's tool calls are not in the history.
async function loadHistory() {
  const history = await call("chat.history", { sessionKey: session });
  if (history.sessionKey !== session || runs.size) return;
  $("stop").hidden = !history.hasActiveRun;
  if (seen !== history.updatedAt && seen !== "ours") {
    $("log").replaceChildren();
    history.messages.forEach(({ role, kind, content }) => {
      say(role !== "system" ? role : kind === "failure" ? kind : "note", content[0].text);
    });
    if (!history.messages.length) say("note empty", "Nothing has been said here yet. /help lists the commands.");
  }
  seen = history.updatedAt;
}

// A message stays in the page's outbox until it has been on a screen that someone could see.
function showUnread() {
  if (document.hidden || tab !== "Chat" || !unread.length) return;
  const isShown = (text) => [...$("log").children].slice(-unread.length - 2).some((it) => it.dataset.text === text.trim());
  unread.filter(({ text }) => !isShown(text)).forEach(({ text }) => say("note", text));
  call("peaclaw.read", { ids: unread.map(({ id }) => id) }).catch(() => {});
  unread = [];
}

const events = {
  async "connect.challenge"() {
    const caps = ["tool-events", "peaclaw.news"];
    try {
      await call("connect", { minProtocol: 4, maxProtocol: 4, caps, auth: { token: secret } });
    } catch (error) {
      if (!error.code) return;
      for (const id of ["tabs", "log", "view", "compose"]) $(id).hidden = true;
      $("login").hidden = false;
      if (error.details.code !== "AUTH_RATE_LIMITED") forget();
      return complain(secret ? error.message : "");
    }
    if (secret) ($("remember").checked ? localStorage : sessionStorage).secret = secret;
    $("login").hidden = true;
    $("tabs").hidden = false;
    attempt(() => show(tab));
  },
  async "peaclaw.news"(news) {
    unread = news.unread ?? unread;
    if (!runs.size) await loadHistory().catch(() => {});
    showUnread();
  },
  chat({ runId, state, message, errorMessage }) {
    const bubble = runs.get(runId);
    if (!bubble) return;
    if (message) keepingEnd(() => bubble.replaceChildren(...markdown((bubble.dataset.text = message.content[0].text))));
    if (state === "delta") return;
    if (!bubble.textContent) bubble.remove();
    if (state !== "final") say(errorMessage ? "failure" : "note", errorMessage ?? "Stopped.");
    runs.delete(runId);
    seen = "ours";
    loadHistory();
  },
  agent({ runId, stream, data }) {
    if (stream !== "tool") return;
    keepingEnd(() => runs.get(runId)?.before(make("div", "note", `${data.name} ${data.args.summary}`)));
  },
  "exec.approval.requested"({ id, request }) {
    const choice = (decision) => button(DECISIONS[decision], () => call("exec.approval.resolve", { id, decision }));
    const choices = Object.keys(DECISIONS).filter((decision) => request.allowedDecisions.includes(decision));
    questions.set(id, card(request.prompt, request.sessionKey, ...choices.map(choice)));
    keepingEnd(() => $("questions").append(questions.get(id)));
  },
  "exec.approval.resolved"({ id }) {
    questions.get(id)?.remove();
    questions.delete(id);
  },
};

function openSession(key) {
  sessionStorage.session = session = key;
  seen = undefined;
  runs.clear();
  return show("Chat");
}

async function change(method, params, question) {
  if (question && !confirm(question)) return;
  await call(method, params);
  await show(tab);
}

function chart(days, measure, format) {
  const dates = Array.from({ length: 30 }, (_, index) => {
    const date = new Date();
    date.setDate(date.getDate() - 29 + index);
    return date.toLocaleDateString("sv");
  });
  const values = dates.map((date) => days.filter((row) => row.day === date).map(measure)[0] ?? 0);
  const most = Math.max(...values);
  const bars = values.map((value, index) => {
    const bar = Object.assign(make("div", ""), { title: `${dates[index]}: ${format(value)}` });
    bar.style.height = `${most && (100 * value) / most}%`;
    return bar;
  });
  const axis = make("div", "axis", make("small", "", dates[0]), make("small", "", dates[29]));
  return make("div", "card", make("small", "", `Highest day: ${format(most)}`), make("div", "chart", ...bars), axis);
}

const views = {
  Chat: () => loadHistory().then(showUnread),
  async Sessions() {
    const row = ({ key, updatedAt, model }) => {
      const remove = button("Delete", () => change("sessions.delete", { key }, `Delete ${key} for good?`));
      return card(key, `${when(updatedAt)} · ${model ?? "no model"}`, button("Open", () => openSession(key)), remove);
    };
    const { sessions } = await call("sessions.list");
    return [button("New conversation", () => openSession(`agent:main:page:${Date.now().toString(36)}`)), ...sessions.map(row)];
  },
  async Jobs() {
    const row = ({ id, name, enabled, payload, state }) => {
      const next = !enabled ? "paused" : state.nextRunAtMs ? `next ${when(state.nextRunAtMs)}` : "finished";
      return card(
        name,
        [payload.kind, next, state.lastRunStatus].filter(Boolean).join(" · "),
        button("Run now", () => change("cron.run", { id })),
        button(enabled ? "Pause" : "Resume", () => change("cron.update", { id, patch: { enabled: !enabled } })),
        button("Delete", () => change("cron.remove", { id }, `Delete ${name}?`)),
      );
    };
    const { jobs } = await call("cron.list");
    return jobs.length ? jobs.map(row) : [make("p", "note", "There are no jobs. Send /remind 20m tea in the chat.")];
  },
  async Skills() {
    const { skills, problems } = await call("skills.status");
    const row = (skill) => card(skill.name, `${skill.ready ? "Ready" : `Off: ${skill.obstacles.join("; ")}`}\n${skill.description}`);
    return [...skills.map(row), ...problems.map((text) => make("p", "failure", text))];
  },
  async Health() {
    const [first, ...lines] = (await call("peaclaw.status")).split("\n");
    const { failing } = await call("health");
    const signOut = () => {
      forget();
      location.reload();
    };
    const row = (line) => card(line.split(": ")[0], line.split(": ").slice(1).join(": "));
    return [card(failing.length ? `Not ready: ${failing.join(", ")}` : "Ready", first), ...lines.map(row), button("Sign out", signOut)];
  },
  async Spend() {
    const { today, total, by_day: days, by_model: models } = await call("peaclaw.usage");
    const tokens = (sum) => Object.values(sum.tokens).reduce((a, b) => a + b);
    const [count, dollars] = [(n) => `${n.toLocaleString()} tokens`, (usd) => `$${usd.toFixed(2)}`];
    const words = (sum) => `${count(tokens(sum))} · ${sum.usd === null ? "cost unknown" : dollars(sum.usd)}`;
    const graph = total.usd ? chart(days, (day) => day.usd, dollars) : chart(days, tokens, count);
    return [graph, card("Today", words(today)), card("30 days", words(total)), ...models.map((sum) => card(sum.model, words(sum)))];
  },
};

async function show(name) {
  tab = name;
  for (const link of $("tabs").children) link.ariaCurrent = link.textContent === name;
  $("view").hidden = name === "Chat";
  $("log").hidden = $("compose").hidden = name !== "Chat";
  $("state").textContent = session;
  const parts = await views[name]();
  if (tab === name) $("view").replaceChildren(...(parts ?? []));
}

const encode = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ fileName: file.name, content: reader.result });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

async function send() {
  const [message, files, runId] = [$("text").value.trim(), [...$("files").files], newId()];
  if (!message && !files.length) return;
  if (files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) throw new Error("Files can have 5 MB together.");
  const attachments = await Promise.all(files.map(encode));
  const mine = say("user", [message, ...files.map((file) => `[${file.name}]`)].join("\n").trim());
  runs.set(runId, say("assistant", ""));
  $("log").scrollTop = $("log").scrollHeight;
  $("stop").hidden = false;
  $("text").value = $("files").value = $("chosen").textContent = "";
  try {
    await call("chat.send", { sessionKey: session, message, attachments, idempotencyKey: runId });
  } catch (error) {
    [mine, runs.get(runId)].forEach((element) => element?.remove());
    runs.delete(runId);
    $("text").value ||= message;
    $("stop").hidden = !runs.size;
    throw error;
  }
}

$("tabs").append(...Object.keys(views).map((name) => button(name, () => show(name))));
document.onvisibilitychange = showUnread;
$("attach").onclick = () => $("files").click();
$("files").onchange = () => ($("chosen").textContent = [...$("files").files].map((file) => file.name).join(", "));
$("stop").onclick = () => attempt(() => call("chat.abort", { sessionKey: session }));
$("compose").onsubmit = (event) => {
  event.preventDefault();
  attempt(send);
};
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  $("compose").onsubmit(event);
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  secret = $("secret").value;
  $("secret").value = "";
  connect();
};
connect();
