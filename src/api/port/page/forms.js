// Forms for the settings, made from the description that the model reads too.
import { call, SCREENS } from "./api.js";
import { attempt, button, card, fill, form, make, reason } from "./dom.js";

/** @import {Part} from "./screens.js" */

/**
 * @typedef {object} Setting
 * @property {string} key
 * @property {string} kind
 * @property {boolean} is_list
 * @property {[string, string][]} choices
 * @property {string} default TOML, or words in brackets.
 * @property {string} title
 * @property {string} note
 * @property {string} risk
 * @property {string | null} value As TOML.
 * @property {boolean} is_set
 * @property {boolean} is_file_only
 * @typedef {{settings: Setting[], models: string[]}} Described
 */

/** @type {Promise<Described> | undefined} */
let asking;

/** The forms of one screen share one answer. @returns {Promise<Described>} */
function described() {
  asking ??= call("settings").finally(() => {
    asking = undefined;
  });
  return asking;
}

/** @param {string} words */
const capital = (words) => words.charAt(0).toUpperCase() + words.slice(1);

/** A value of TOML as a person writes it, with a line for each item of a list. @param {Setting} setting @param {string} toml */
function written({ kind }, toml) {
  if (kind === "command") return toml;
  const items = toml.startsWith("(") ? [toml.slice(1, -1)] : (toml.match(/"(\\.|[^"\\])*"|'[^']*'|[^\s,[\]]+/g) ?? []);
  const unquoted = (/** @type {string} */ item) =>
    /^["']/.test(item) ? item.slice(1, -1).replace(/\\(["\\])/g, item[0] === '"' ? "$1" : "$&") : item;
  return items.map(unquoted).join("\n");
}

/** @param {Setting} setting @param {string} text */
function asToml({ kind, is_list }, text) {
  if (kind === "secret" || kind === "command" || !text) return text;
  const isBare = (/** @type {string} */ item) =>
    kind === "switch" || (["number", "dollars"].includes(kind) && /^\d+(\.\d+)?$/.test(item));
  const items = (is_list ? text.split("\n") : [text]).map((item) => item.trim()).filter(Boolean);
  const values = items.map((item) => (isBare(item) ? item : JSON.stringify(item))).join(", ");
  return is_list ? `[${values}]` : values;
}

/** @param {Setting} setting @param {string[]} models */
function field(setting, models) {
  const { kind, title, note, risk, is_list } = setting;
  const [value, usual] = [written(setting, setting.value ?? ""), written(setting, setting.default)];
  const options =
    kind === "switch"
      ? [
          ["true", "on"],
          ["false", "off"],
        ]
      : setting.choices;
  const suggestions = kind === "model" ? models : kind === "zone" ? Intl.supportedValuesOf("timeZone") : [];
  const list = make("datalist", { id: `for-${setting.key}` }, ...suggestions.map((it) => new Option(it)));
  /** @type {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} */
  let input = make("input", { placeholder: usual, autocapitalize: "off", spellcheck: false });
  if (kind === "secret") {
    input = make("input", {
      type: "password",
      autocomplete: "new-password",
      placeholder: setting.is_set ? "Saved. Type here to replace it" : "",
    });
  } else if (is_list) {
    input = make("textarea", {
      rows: Math.min(value.split("\n").length + 1, 6),
      placeholder: usual || "One on each line",
      autocapitalize: "off",
      spellcheck: false,
    });
  } else if (options.length) {
    const meaning = options.find(([word]) => word === usual)?.[1] ?? usual;
    input = make(
      "select",
      "",
      new Option(`As usual: ${meaning}`, ""),
      ...options.map(([word, words]) => new Option(capital(words), word)),
    );
  } else if (suggestions.length) {
    input.setAttribute("list", list.id);
  }
  Object.assign(input, { value, disabled: setting.is_file_only, title: setting.key });
  const notes = [note && `${note}.`, setting.is_file_only && "This is set only in the settings file."]
    .filter(Boolean)
    .join(" ");
  const element = make(
    "label",
    "field",
    capital(title),
    input,
    notes && make("small", "", notes),
    risk && make("small", "risk", risk),
    suggestions.length > 0 && list,
  );
  const before = input.value;
  const edit = () =>
    input.value.trim() === before ? [] : [{ key: setting.key, value: asToml(setting, input.value.trim()) }];
  return { element, edit };
}

/** All that is changed in it is saved together, since some keys are no use alone. @param {HTMLElement} holder @param {(key: string) => boolean} has */
async function fillForm(holder, has, news = "") {
  const { settings, models } = await described();
  const shown = settings.filter(({ key }) => has(key) && !key.includes("*"));
  // What a chat app cannot do without comes first.
  const rank = (/** @type {Setting} */ { key }) =>
    ["claim_phrase", "allow_from", "groups", "preview", "waits_for_token"].indexOf(key.split(".")[1]);
  const fields = shown.sort((a, b) => rank(a) - rank(b)).map((it) => field(it, models));
  const outcome = make("p", { role: "status" }, news);
  async function save() {
    const edits = fields.flatMap(({ edit }) => edit());
    try {
      if (edits.length) await call("revise", SCREENS, { edits });
      await fillForm(holder, has, edits.length ? "Saved." : "Nothing has changed.");
      holder.querySelector("button")?.focus();
    } catch (error) {
      Object.assign(outcome, { className: "risk", textContent: reason(error) });
    }
  }
  fill(holder, form(save, "", ...fields.map(({ element }) => element), outcome, make("button", "main", "Save")));
}

/** @param {string} title @param {(key: string) => boolean} has */
function foldedForm(title, has) {
  const holder = make("div");
  const fold = make("details", "card", make("summary", "", title), holder);
  fold.ontoggle = () => fold.open && attempt(() => fillForm(holder, has));
  return fold;
}

/** @param {string} title @param {RegExp} keys @returns {Part} */
export const settings =
  (title, keys, isFolded = false) =>
  (context) => {
    const has = (/** @type {string} */ key) => keys.test(key);
    if (isFolded) return foldedForm(title, has);
    const holder = make("div");
    let shown = "";
    // A command may have changed them.
    context.keepCurrent(async () => {
      const now = JSON.stringify((await described()).settings.filter(({ key }) => has(key)));
      if (now !== shown && !holder.contains(document.activeElement)) await fillForm(holder, has);
      shown = now;
    });
    return card(title, holder);
  };

/** A new card keeps UTC, and nobody would notice until a reminder came at the wrong hour. @type {Part} */
export function timeZone({ live, run }) {
  const [element, zone] = [card(""), Intl.DateTimeFormat().resolvedOptions().timeZone];
  const place = zone.replace(/.*\//, "").replaceAll("_", " ");
  function take() {
    run(`/config set timezone ${zone}`);
    element.remove();
  }
  async function offer() {
    if ((await described()).settings.find(({ key }) => key === "timezone")?.is_set) return;
    const words = "I do not know what time it is where you are. Your reminders go by it.";
    fill(element, make("p", "", words), button(`Use ${place} time`, take, "main"));
  }
  if (live.is_owner && place !== "UTC") attempt(offer);
  return element;
}

/** @type {Part} */
export function allSettings() {
  const element = make("div", "stack");
  const tableOf = (/** @type {string} */ key) => key.split(".").slice(0, -1).join(" ");
  attempt(async () => {
    const keys = (await described()).settings.map(({ key }) => key).filter((key) => !key.includes("*"));
    const tables = [...new Set(keys.map(tableOf))];
    fill(element, ...tables.map((table) => foldedForm(capital(table || "general"), (key) => tableOf(key) === table)));
  });
  return element;
}
