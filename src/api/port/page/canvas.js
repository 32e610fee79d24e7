// A page that the model made. Its frame runs no script, since one could reach the network whatever a policy says.
import { kept, make } from "./dom.js";

const LARGEST = 2 << 20;
/** These can make a browser connect somewhere, or look up a name, without fetching anything. */
const REACHING = "script, link, meta, base, iframe, frame, frameset, object, embed, template, animate, set";
const ADDRESSES = ["href", "xlink:href", "action", "formaction", "ping", "src", "srcset", "autofocus"];

/** @param {Document} page */
function disarm(page) {
  for (const element of page.querySelectorAll(REACHING)) element.remove();
  for (const element of page.querySelectorAll("*")) {
    // The names of a form's fields hide its methods.
    const { getAttribute, removeAttribute } = Element.prototype;
    const isOwn = (/** @type {string} */ name) =>
      element.localName === "use" ? /^#/.test(getAttribute.call(element, name) ?? "") : false;
    const isInline = (/** @type {string} */ name) =>
      name === "src" && /^data:/.test(getAttribute.call(element, name) ?? "");
    for (const name of ADDRESSES.filter((it) => !isOwn(it) && !isInline(it))) removeAttribute.call(element, name);
  }
}

/** By the words beside each box, since the model may add a line to the file. @param {Document} shown @param {string} key */
function rememberTicks(shown, key) {
  const boxes = [...shown.querySelectorAll("input")].filter(({ type }) => type === "checkbox" || type === "radio");
  /** @type {Map<string, number>} */
  const seen = new Map();
  const names = boxes.map((box) => {
    const beside = [box.labels?.[0], box.nextSibling, box.closest("li, tr")].map((it) => it?.textContent?.trim());
    const words = beside.find(Boolean)?.slice(0, 80) ?? "";
    seen.set(words, (seen.get(words) ?? 0) + 1);
    return `${seen.get(words)} ${words}`;
  });
  const ticks = kept.get(key) ?? {};
  const keep = () => kept.set(key, Object.fromEntries(boxes.map(({ checked }, place) => [names[place], checked])));
  for (const [place, box] of boxes.entries()) {
    box.checked = ticks[names[place]] ?? box.checked;
    box.addEventListener("change", keep);
  }
}

/** @param {string} address @param {string} title @param {string} key Under which this browser keeps what is ticked. */
export function canvas(address, title, key) {
  const frame = make("iframe", { title, className: "canvas" });
  frame.setAttribute("sandbox", "allow-same-origin");
  frame.src = "canvas.html";
  frame.onload = async () => {
    const file = await fetch(address).catch(() => null);
    const [inside, shown] = [/** @type {typeof window | null} */ (frame.contentWindow), frame.contentDocument];
    if (!file?.ok || !inside || !shown || Number(file.headers.get("content-length")) > LARGEST) return frame.remove();
    // What a parser makes loads nothing, and it is moved into the frame without being parsed again.
    const page = new inside.DOMParser().parseFromString(await file.text(), "text/html");
    const [styles, body, root] = [page.querySelectorAll("head style"), page.body, shown.documentElement];
    if (page.querySelector("script"))
      frame.after(make("small", "", "Its scripts do not run here, so parts may be missing."));
    disarm(page);
    shown.head.append(...styles);
    shown.body.replaceWith(body);
    rememberTicks(shown, key);
    const fit = () => {
      frame.style.height = `${Math.ceil(root.getBoundingClientRect().height)}px`;
    };
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(root);
    fit();
  };
  return frame;
}
