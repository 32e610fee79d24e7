// Text reaches the document only as text nodes: the content policy refuses any assignment of markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} look Its classes, or its properties.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, look = "", ...children) {
  const element = Object.assign(document.createElement(tag), typeof look === "string" ? { className: look } : look);
  fill(element, ...children);
  return element;
}

/** @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const ICONS = {
  back: "M15 5l-7 7 7 7",
  next: "M9 5l7 7-7 7",
  down: "M5 9l7 7 7-7",
  close: "M6 6l12 12M18 6L6 18",
  add: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8z",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  bell: "M5 17l2-3v-4a5 5 0 0110 0v4l2 3zM10 20h4",
  folder: "M3 6h6l2 2h10v11H3z",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  sliders: "M4 7h16M4 17h16M9 4v6M15 14v6",
  bin: "M5 7h14M10 4h4M7 7l1 13h8l1-13",
  spark: "M12 3l2.5 6.5L21 12l-6.5 2.5L12 21l-2.5-6.5L3 12l6.5-2.5z",
  people: "M12 4a4 4 0 100 8 4 4 0 000-8M4 20c1-7 15-7 16 0",
  shield: "M12 3l8 3c0 8-3 13-8 15-5-2-8-7-8-15zM9 11l2 3 4-5",
  bars: "M6 20v-7M12 20V5M18 20V10",
  box: "M3 5h18v4H3zM5 9v10h14V9M10 13h4",
  undo: "M8 4L4 8l4 4M4 8h10a6 6 0 010 12H9",
  phone: "M7 3h10v18H7zM11 17h2",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  book: "M5 4h14v16H5zM9 4v16",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const SVG = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** Shows what went wrong, until the next press. @param {() => unknown} work */
export async function attempt(work) {
  byId("problem").textContent = "";
  try {
    await work();
  } catch (error) {
    byId("problem").textContent = reason(error);
  }
}

/** @param {string} label @param {() => unknown} work */
export const button = (label, work, className = "") =>
  make("button", { type: "button", className, onclick: () => attempt(work) }, label);

/** @param {Icon} name @param {string} label @param {() => unknown} work */
export function iconButton(name, label, work, className = "") {
  const element = Object.assign(button("", work, `round ${className}`), { ariaLabel: label, title: label });
  element.append(icon(name));
  return element;
}

/** @param {() => unknown} submit @param {string} className @param {...Child} children */
export function form(submit, className, ...children) {
  const element = make("form", className, ...children);
  element.onsubmit = (event) => {
    event.preventDefault();
    attempt(submit);
  };
  return element;
}

/** @param {string} title @param {...Child} children */
export const card = (title, ...children) => make("section", "card", title && make("h2", "", title), ...children);

/** @param {string} title @param {string} up Where its arrow leads. @param {...Child} actions */
export const header = (title, up, ...actions) =>
  make(
    "header",
    "",
    up && make("a", { href: up, className: "round up", ariaLabel: "Back" }, icon("back")),
    make("h1", { tabIndex: -1 }, title),
    ...actions,
  );

/** @typedef {{key: string, make: () => HTMLElement}} Row */

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/** Leaves the rows that are there alone, so that focus, folds and frames survive. @param {Element} parent @param {Row[]} rows */
export function arrange(parent, rows) {
  const wanted = new Set(rows.map((row) => row.key));
  const known = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(keys.get(child) ?? "")) known.set(keys.get(child), child);
    else child.remove();
  }
  let place = parent.firstElementChild;
  for (const row of rows) {
    const element = known.get(row.key) ?? row.make();
    keys.set(element, row.key);
    if (element === place) place = element.nextElementSibling;
    else parent.insertBefore(element, place);
  }
}

/** @param {number} at */
export const timeOf = (at) => new Date(at).toLocaleTimeString([], { timeStyle: "short" });

/** @param {number} at */
export function dayOf(at) {
  const [date, today] = [new Date(at), new Date()];
  const days = Math.round((today.setHours(0, 0, 0, 0) - date.setHours(0, 0, 0, 0)) / 864e5);
  const year = date.getFullYear() === today.getFullYear() ? undefined : "numeric";
  return ["Today", "Yesterday"][days] ?? date.toLocaleDateString([], { day: "numeric", month: "short", year });
}

/** What this browser keeps. A private window may keep nothing. */
export const kept = {
  /** @param {string} key @returns {any} */
  get(key) {
    try {
      return JSON.parse(localStorage.getItem(key) ?? "null");
    } catch {
      return null;
    }
  },
  /** @param {string} key @param {unknown} value Null forgets it. */
  set(key, value) {
    try {
      if (value === null) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(value));
    } catch {}
  },
  keys() {
    try {
      return Object.keys(localStorage);
    } catch {
      return [];
    }
  },
};
