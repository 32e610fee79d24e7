// The files and notes that the reader may see, and an editor for those that are text.
import { call, fileAddress, SCREENS } from "./api.js";
import { attempt, card, fill, form, icon, make } from "./dom.js";
import { attachment } from "./messages.js";

/** @import {Context, Part} from "./screens.js" */

const LARGEST_TEXT = 200_000;
const FAMILY_NOTES = "family-notes/";

/** @param {string} path */
const linkTo = (path) => `#/files/${encodeURIComponent(path)}`;

/** Null for what cannot be edited here, and "" for a file that is not there yet. @param {string} path */
async function textOf(path) {
  const stop = new AbortController();
  const file = await fetch(fileAddress(SCREENS, path), { signal: stop.signal });
  if (file.status === 404) return "";
  try {
    if (!file.ok || Number(file.headers.get("content-length")) > LARGEST_TEXT) return null;
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    return text.includes("\0") ? null : text;
  } catch {
    return null;
  } finally {
    stop.abort();
  }
}

/** @param {Context} context */
function folder({ detail: path, live, keepCurrent }) {
  const list = make("div", "card rows");
  let shown = "";
  keepCurrent(async () => {
    /** @type {string[]} */
    const names = (await call("folder", SCREENS, { name: path })).filter(
      (/** @type {string} */ name) => !name.startsWith("."),
    );
    // For family it is beside their own folder, and not in it.
    const isMember = () => call("folder", SCREENS, { name: FAMILY_NOTES }).catch(() => null);
    if (!path && !live.is_owner && !names.includes(FAMILY_NOTES) && (await isMember())) names.push(FAMILY_NOTES);
    if (shown === JSON.stringify(names)) return;
    shown = JSON.stringify(names);
    const row = (/** @type {string} */ name) =>
      make(
        "a",
        { href: linkTo(path + name), className: "row" },
        icon(name.endsWith("/") ? "folder" : "file"),
        make("span", "", name.replace(/\/$/, "")),
      );
    names.sort((a, b) => Number(b.endsWith("/")) - Number(a.endsWith("/")) || a.localeCompare(b));
    fill(list, ...names.map(row), !names.length && make("p", "row", "There is nothing here yet."));
  });
  const name = make("input", { required: true, placeholder: "Shopping" });
  const begin = () => location.assign(linkTo(path + name.value.trim().replace(/^[^.]*$/, "$&.md")));
  const adding = form(begin, "", make("label", "field", "Its name", name), make("button", "main", "Write it"));
  return make("div", "stack", path && make("h2", "day", path), list, card("New note", adding));
}

/** @param {Context} context */
function file({ detail: path, expect }) {
  const element = card(path);
  attempt(async () => {
    let saved = await textOf(path);
    if (saved !== "") element.append(attachment(SCREENS, path, path));
    if (saved === null) return;
    const text = make("textarea", { className: "editor", value: saved, ariaLabel: "Text", dir: "auto" });
    async function save() {
      const now = await textOf(path);
      if (now !== saved && !confirm("This has changed since you opened it. Put your text in its place?")) return;
      expect();
      await call("write", SCREENS, { name: path, text: text.value });
      saved = text.value;
    }
    element.append(form(save, "", text, make("button", "main", "Save")));
  });
  return element;
}

/** @type {Part} */
export const files = (context) => (/(^|\/)$/.test(context.detail) ? folder(context) : file(context));
