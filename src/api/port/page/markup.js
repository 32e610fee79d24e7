// Elements from the outline of a message. The server has read its Markdown.
import { make } from "./dom.js";

/** @import {Piece} from "./api.js" */

const ADDRESS = /(https?:\/\/[^\s<>"`\u3000-\u303f\uff00-\uffef]+)/;
const ALIGNMENTS = /** @type {Record<string, string>} */ ({ r: "right", c: "center" });

/** @param {Piece[]} pieces */
export const wordsOf = (pieces) =>
  pieces
    .map((piece) => (typeof piece === "string" ? piece : piece ? "" : " "))
    .join("")
    .trim();

/** Without the sentence's full stop, or a bracket that was opened before it. @param {string} text */
function addressIn(text) {
  const count = (/** @type {string} */ mark) => text.split(mark).length;
  const surplus = /** @type {Record<string, number>} */ ({
    ")": count(")") - count("("),
    "]": count("]") - count("["),
  });
  let end = text.length;
  while (".,;:!?'".includes(text[end - 1]) || surplus[text[end - 1]]-- > 0) end -= 1;
  return text.slice(0, end);
}

/** @param {string} href */
function link(href) {
  if (/^[^\s:/@]+@[^\s:/@]+$/.test(href)) return link(`mailto:${href}`);
  if (!/^(https?:\/\/|mailto:|tel:)/i.test(href)) return make("span");
  return make("a", { href, title: href, target: "_blank", rel: "noreferrer" });
}

/** @param {HTMLElement} root */
function linkAddresses(root) {
  root.normalize();
  const [walker, texts] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), /** @type {Text[]} */ ([])];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  for (const text of texts.filter((it) => ADDRESS.test(it.data) && !it.parentElement?.closest("a, code, pre"))) {
    const parts = text.data.split(ADDRESS).flatMap((part, place) => {
      if (place % 2 === 0) return [part];
      const href = addressIn(part);
      return [Object.assign(link(href), { textContent: href }), part.slice(href.length)];
    });
    text.replaceWith(...parts);
  }
}

/** Adds an element to `parent`, and returns where its content goes. @param {HTMLElement} parent @param {string} name @param {string} detail */
function open(parent, name, detail) {
  /** @type {(element: HTMLElement, to?: HTMLElement) => HTMLElement} */
  const add = (element, to = parent) => to.appendChild(element);
  switch (name) {
    case "plain":
      return add(make("p", "plain"));
    case "a":
      return add(link(detail));
    case "ol":
      return add(make("ol", { start: Number(detail) }));
    case "pre":
      return add(make("pre", { tabIndex: 0 }));
    case "table": {
      const table = add(make("table"), add(make("div", { className: "wide", tabIndex: 0 })));
      table.dataset.columns = detail;
      return table;
    }
    case "thead":
      return add(make("tr"), add(make("thead")));
    case "td": {
      const cell = make(parent.closest("thead") ? "th" : "td");
      cell.style.textAlign = ALIGNMENTS[parent.closest("table")?.dataset.columns?.[parent.children.length] ?? ""] ?? "";
      return add(cell);
    }
    default:
      return add(document.createElement(name));
  }
}

/** @param {Piece[]} pieces */
export function markup(pieces) {
  const root = make("div", { className: "words", dir: "auto" });
  /** @type {HTMLElement[]} */
  const parents = [root];
  for (const piece of pieces) {
    const parent = parents.at(-1) ?? root;
    if (typeof piece === "string") parent.append(piece);
    else if (!piece) parents.pop();
    else parents.push(parents.length > 40 ? parent : open(parent, ...piece));
  }
  for (const bare of root.querySelectorAll("a:empty")) bare.textContent = bare.getAttribute("href");
  linkAddresses(root);
  return root;
}
