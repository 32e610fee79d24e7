// The list of conversations, and the search of them.
import { call, SCREENS } from "./api.js";
import { arrange, dayOf, header, iconButton, make, timeOf } from "./dom.js";
import { newId } from "./sending.js";

/** @typedef {{id: string, title: string, preview: string, number: number, at: number}} Listed */

/** @type {Map<string, string>} */
const titles = new Map([
  ["", "Main chat"],
  [SCREENS, "Answers to settings"],
]);

/** @param {string} id */
export const titleOf = (id) => titles.get(id) || (id.includes(":") ? "From elsewhere" : "New conversation");

/** @param {string} id */
export const linkTo = (id) => `#/chat/${encodeURIComponent(id)}`;

/** @param {() => void} loaded */
export function conversations(loaded) {
  /** @type {Listed[]} */
  let listed = [];
  /** @type {Record<string, number>} */
  let unread = {};
  /** @type {string | undefined} */
  let current;
  let [asked, timer, searched] = [0, 0, ""];

  const search = make("input", { type: "search", ariaLabel: "Search conversations", placeholder: "Search" });
  const list = make("div", "scroller rows");
  const begin = iconButton("add", "New conversation", () => location.assign(linkTo(newId())), "main");
  const element = make("section", "conversations", header("peaclaw", "", begin), make("div", "search", search), list);
  element.ariaLabel = "Conversations";

  /** @param {Listed} conversation */
  function row({ id, preview, number, at }) {
    const href = linkTo(id) + (searched ? `/${number}` : "");
    const when = at > 0 && make("time", "", dayOf(at) === "Today" ? timeOf(at) : dayOf(at));
    const count = unread[id] > 0 && make("b", { className: "count", title: "Unread" }, String(unread[id]));
    const look = { href, className: "conversation", ariaCurrent: id === current ? "page" : null };
    return make("a", look, make("strong", "", titleOf(id)), when, make("span", "", preview), count);
  }

  function show() {
    const main = listed.find(({ id }) => !id) ?? { id: "", title: "", preview: "Write to me", number: 0, at: 0 };
    const others = listed.filter(({ id }) => id && (id !== SCREENS || unread[id]));
    const [own, elsewhere] = [false, true].map((is) => others.filter(({ id }) => id.includes(":") === is));
    const rowOf = (/** @type {Listed} */ it) => ({
      key: JSON.stringify([it, searched, unread[it.id], it.id === current]),
      make: () => row(it),
    });
    const note = (/** @type {string} */ words) => ({ key: words, make: () => make("h2", "day", words) });
    /** @type {import("./dom.js").Row[]} */
    const rows = [...(searched && !main.at ? [] : [main]), ...own].map(rowOf);
    if (elsewhere.length) rows.push(note("In chat apps, jobs and programs"), ...elsewhere.map(rowOf));
    arrange(list, rows.length ? rows : [note("Nothing found")]);
  }

  async function load() {
    asked += 1;
    const [number, text] = [asked, search.value.trim()];
    const answer = await call("list", "", { text }).catch(() => null);
    if (number !== asked || !answer) return;
    [listed, searched] = [answer, text];
    for (const { id, title } of listed.filter(({ id }) => id && id !== SCREENS)) titles.set(id, title);
    show();
    loaded();
  }

  function loadSoon() {
    clearTimeout(timer);
    timer = setTimeout(load, 250);
  }
  search.oninput = loadSoon;

  let seen = "";
  /** @param {string | undefined} open @param {Record<string, number>} counts @param {string} mark Changes when the list may have. */
  function update(open, counts, mark) {
    [current, unread] = [open, counts];
    show();
    const now = JSON.stringify([open, counts, mark]);
    if (now !== seen && !search.value) loadSoon();
    seen = now;
  }
  return { element, update };
}
