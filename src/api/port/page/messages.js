// A conversation's items as rows on the screen.
import { fileAddress } from "./api.js";
import { canvas } from "./canvas.js";
import { button, dayOf, icon, make, timeOf } from "./dom.js";
import { markup, wordsOf } from "./markup.js";
import { discard, masked, send } from "./sending.js";

/** @import {Button, Item} from "./api.js" */
/** @import {Row} from "./dom.js" */
/** @import {Outgoing} from "./sending.js" */

const OWN = ["user", "command", "files"];
/** Begins the data of a button that the model made. */
const CHOICE = /^=/;

/** Without the mark that keeps received files apart. @param {string} path */
export const nameOf = (path) => (path.split("/").pop() ?? "").replace(/-[0-9a-f]{10}(?=\.\w+$|$)/, "");

/** @param {string} conversation @param {string} path @param {string} key */
export function attachment(conversation, path, key) {
  const [href, name] = [fileAddress(conversation, path), nameOf(path)];
  const download = make("a", { href, download: name, className: "file" }, icon("file"), make("span", "", name));
  const ending = path.split(".").pop()?.toLowerCase() ?? "";
  const holder = make("div", "attachment", download);
  if (["png", "jpg", "jpeg", "gif", "webp", "svg"].includes(ending)) {
    const picture = make("img", { src: href, alt: name, onerror: () => holder.replaceChildren(download) });
    holder.replaceChildren(make("a", { href, target: "_blank" }, picture));
  } else if (["html", "htm"].includes(ending)) {
    holder.className += " broad";
    holder.prepend(canvas(href, name, `ticks ${conversation} ${key} ${path}`));
  } else if (["mp3", "ogg", "opus", "wav", "m4a"].includes(ending)) {
    holder.prepend(make("audio", { src: href, controls: true, preload: "none" }));
  }
  return holder;
}

/** @param {Button[]} buttons @param {(data: string) => void} press */
export function choices(buttons, press) {
  const choice = (/** @type {Button} */ { label, data }) =>
    Object.assign(
      button(label, () => press(data)),
      { value: data },
    );
  return buttons.length > 0 && make("div", "choices", ...buttons.map(choice));
}

/** @param {string} conversation @param {Item} item @param {string | undefined} label Of the button that sent it. */
function message(conversation, item, label) {
  const isOwn = OWN.includes(item.kind);
  // A file that waits for its turn has only a name.
  const file = (/** @type {string} */ path) =>
    isOwn && !item.number ? make("div", "file", icon("file"), path) : attachment(conversation, path, `${item.at}`);
  const element = make(
    "article",
    `${isOwn ? "own" : "said"} ${label ? "pressed" : item.kind}`,
    make("span", item.by ? "by" : "unseen", item.by ?? (isOwn ? "You: " : "peaclaw: ")),
    item.kind === "reminder" && icon("bell"),
    label ? make("div", "words", label) : item.body.length > 0 && markup(item.body),
    ...item.files.map(file),
    choices(item.buttons, (data) => send(conversation, "press", data)),
    !label && make("time", "", timeOf(item.at)),
  );
  if (item.number) element.dataset.number = String(item.number);
  return element;
}

/** @param {Item[]} steps */
function folded(steps) {
  const calls = steps.flatMap((step) => step.calls);
  const names = [...new Set(calls.map((call) => call.split(" ")[0].replaceAll("_", " ")))].join(", ");
  const summary = make(
    "summary",
    "",
    calls.length ? `${calls.length} step${calls.length > 1 ? "s" : ""}: ${names}` : "Steps",
  );
  const parts = steps.flatMap(({ body, calls }) => [markup(body), ...calls.map((call) => make("pre", "call", call))]);
  return make("details", "steps", summary, ...parts);
}

/** @param {string} conversation @param {Item[]} items @param {string | undefined} firstUnread @returns {Row[]} */
export function rowsOf(conversation, items, firstUnread = undefined, withDays = true) {
  /** @type {Row[]} */
  const rows = [];
  const labels = new Map();
  let day = "";
  /** @type {{steps: Item[], row: Row} | undefined} */
  let fold;
  for (const item of items) {
    const [name, heading] = [item.id ?? `${item.number} ${item.at}`, dayOf(item.at)];
    if (withDays && heading !== day) rows.push({ key: `${heading} ${name}`, make: () => make("h2", "day", heading) });
    day = heading;
    if (item.id === firstUnread) rows.push({ key: "unread", make: () => make("h2", "day new", "New") });
    for (const { label, data } of item.buttons) labels.set(data.replace(CHOICE, ""), label);
    const label = OWN.includes(item.kind) ? labels.get(wordsOf(item.body)) : undefined;
    if (item.kind !== "tool") {
      rows.push({
        key: `${name} ${item.number} ${item.kind} ${label}`,
        make: () => message(conversation, item, label),
      });
    } else if (fold && (rows.at(-1) === fold.row || !item.calls.length)) {
      // A call's result may come after the question about it.
      fold.steps.push(item);
      fold.row.key = `${name} steps`;
    } else {
      const steps = [item];
      fold = { steps, row: { key: `${name} steps`, make: () => folded(steps) } };
      rows.push(fold.row);
    }
  }
  return rows;
}

/** @param {Outgoing} sent @param {Item[]} items @param {(text: string) => void} edit @returns {Row} */
export function outgoingRow(sent, items, edit) {
  const takeBack = () => {
    discard(sent);
    if (sent.verb === "say") edit(sent.text);
  };
  const label = items.flatMap((item) => item.buttons).find(({ data }) => data === sent.text)?.label;
  const row = () =>
    make(
      "article",
      `own ${sent.verb === "press" ? "pressed" : "user"} unsent`,
      sent.text && markup([["plain", ""], label ?? masked(sent.text), null]),
      ...sent.names.map((name) => make("div", "file", icon("file"), name)),
      make("small", "", sent.failure ? `Not sent. ${sent.failure}` : "Sending…"),
      sent.failure && button("Take it back", takeBack),
    );
  return { key: `${sent.id} ${sent.failure}`, make: row };
}

/** @param {HTMLElement} log @param {Item[]} items */
export function markPressed(log, items) {
  const last = new Map(
    items.filter((item) => OWN.includes(item.kind)).map((item) => [wordsOf(item.body), item.number]),
  );
  for (const choice of /** @type {NodeListOf<HTMLButtonElement>} */ (log.querySelectorAll(".choices button"))) {
    const since = Number(choice.closest("article")?.dataset.number);
    choice.classList.toggle("chosen", (last.get(choice.value.replace(CHOICE, "")) ?? 0) > since);
  }
}
