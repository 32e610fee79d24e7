// Where a message is written, and its files are chosen.
import { attempt, fill, form, icon, iconButton, kept, make } from "./dom.js";
import { fitted, LARGEST_FILE, masked, send } from "./sending.js";

const MOST_FILES = 10;
const LONGEST_TEXT = 200_000;

/** @param {string} conversation @param {() => void} sent */
export function composer(conversation, sent) {
  /** @type {File[]} */
  const files = [];
  const draft = `draft ${conversation}`;
  const text = make("textarea", { rows: 1, ariaLabel: "Message", placeholder: "Message", dir: "auto" });
  const picker = make("input", { type: "file", multiple: true, hidden: true });
  const chosen = make("div", "chosen-files");
  const stop = iconButton("stop", "Stop", () => send(conversation, "say", "/stop"), "stop");
  const go = make("button", { className: "round main", ariaLabel: "Send", title: "Send" }, icon("send"));
  let fitting = Promise.resolve();

  function typed() {
    kept.set(draft, text.value && masked(text.value) === text.value ? text.value : null);
    text.style.height = "";
    if (text.value) text.style.height = `${text.scrollHeight + 2}px`;
  }

  function showFiles() {
    const remove = (/** @type {File} */ file) => {
      files.splice(files.indexOf(file), 1);
      showFiles();
      text.focus();
    };
    const chip = (/** @type {File} */ file) =>
      make(
        "div",
        "file",
        make("span", "", file.name),
        iconButton("close", `Remove ${file.name}`, () => remove(file)),
      );
    fill(chosen, ...files.map(chip));
  }

  /** @param {FileList | null | undefined} list */
  function add(list) {
    for (const given of list ?? []) {
      const take = async () => {
        const file = await fitted(given);
        if (file.size > LARGEST_FILE) throw new Error(`${file.name} is too large. A file can have 50 MB.`);
        if (files.length === MOST_FILES) throw new Error(`A message can have ${MOST_FILES} files.`);
        files.push(file);
        showFiles();
      };
      fitting = fitting.then(take).catch((error) => attempt(() => Promise.reject(error)));
    }
  }

  async function submit() {
    await fitting;
    if (text.value.length > LONGEST_TEXT) throw new Error("That is too long for a message. Attach it as a file.");
    if (!text.value.trim() && !files.length) return;
    sent();
    send(conversation, "say", text.value.trim(), files.splice(0));
    text.value = "";
    typed();
    showFiles();
  }

  const attach = iconButton("add", "Attach files", () => picker.click());
  const element = form(submit, "composer", chosen, make("div", "line", attach, text, stop, go), picker);
  text.value = kept.get(draft) ?? "";
  requestAnimationFrame(typed);
  text.oninput = typed;
  text.onpaste = (event) => add(event.clipboardData?.files);
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    element.requestSubmit();
  };
  // A phone's keyboard stays up.
  go.onmousedown = (event) => event.preventDefault();
  picker.onchange = () => {
    add(picker.files);
    picker.value = "";
  };
  stop.hidden = true;

  /** @param {string} words */
  function edit(words) {
    text.value = [words, text.value].filter(Boolean).join("\n");
    typed();
    text.focus();
  }
  return { element, stop, add, edit };
}
