// What this browser has to send. A message keeps its id, so trying it again, here or in another tab, sends it once.
import { call, events, pause, Refused, SCREENS, upload } from "./api.js";
import { kept, reason } from "./dom.js";

/**
 * @typedef {object} Outgoing
 * @property {string} id
 * @property {string} conversation
 * @property {"say" | "press"} verb
 * @property {string} text
 * @property {string[]} names Of its files.
 * @property {number} uploaded How many of those the server has.
 * @property {number} at
 * @property {boolean} [isTaken] It is shown from here until the conversation has it.
 * @property {string} [failure] Why it will not be sent.
 */

export const LARGEST_FILE = 50 << 20;
/** Models take no larger picture. */
const LARGEST_PICTURE = 3.7e6;
const LONGEST_SIDE = 2400;

/** @type {Outgoing[]} */
export const outgoing = kept
  .keys()
  .filter((key) => key.startsWith("out "))
  .map(kept.get)
  .sort((a, b) => a.at - b.at);
/** @type {Map<string, File[]>} */
const contents = new Map();
let isSending = false;

/** Text with whatever could be a key or a password left out. The server decides what is one. @param {string} text */
export const masked = (text) =>
  text
    .replace(/^(\s*\/\s*(?!remind\b|btw\b|new\b)[\w-]+)[\s:].*\S.*/is, "$1 •••")
    .replace(/(?=[\w-]*\d)[\w-]{20,200}/g, "•••");

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36).slice(-8);

const changed = () => events.dispatchEvent(new Event("sending"));

/** @param {Outgoing} message */
function keep(message) {
  const isKept = !message.isTaken && message.conversation !== SCREENS && masked(message.text) === message.text;
  kept.set(`out ${message.id}`, isKept ? message : null);
}

/** @param {string} conversation @param {Outgoing["verb"]} verb @param {string} text @param {File[]} files */
export function send(conversation, verb, text, files = []) {
  const names = files.map((file) => file.name);
  // The server takes no file with a secret, so it must not get to the disk.
  const uploaded = /^\s*\/\s*(sec|wi-?fi)/i.test(text) ? files.length : 0;
  const message = { id: newId(), conversation, verb, text, names, uploaded, at: Date.now() };
  contents.set(message.id, files);
  outgoing.push(message);
  keep(message);
  changed();
  sendAll();
}

/** @param {Outgoing} message */
export function discard(message) {
  if (outgoing.includes(message)) outgoing.splice(outgoing.indexOf(message), 1);
  contents.delete(message.id);
  kept.set(`out ${message.id}`, null);
  changed();
}

export const taken = () => outgoing.filter((message) => message.isTaken);

/** @param {Outgoing[]} messages Taken before the latest news was asked for. */
export function forgetTaken(messages) {
  outgoing.splice(0, Infinity, ...outgoing.filter((message) => !messages.includes(message)));
}

export async function sendAll() {
  if (isSending) return;
  isSending = true;
  for (;;) {
    const message = outgoing.find(({ isTaken, failure }) => !isTaken && !failure);
    if (!message) break;
    try {
      await deliver(message);
      message.isTaken = true;
      contents.delete(message.id);
      events.dispatchEvent(new Event("sent"));
    } catch (error) {
      if (error instanceof Refused) message.failure = reason(error);
      else await pause(1500);
    }
    if (outgoing.includes(message)) keep(message);
    changed();
  }
  isSending = false;
}

/** @param {Outgoing} message */
async function deliver(message) {
  const { id, conversation, verb, text, names } = message;
  for (; message.uploaded < names.length; message.uploaded += 1) {
    const file = contents.get(id)?.[message.uploaded];
    if (!file) throw new Refused("The page was closed before its files were sent. Attach them again.");
    await upload({ in: conversation, id, place: String(message.uploaded), name: file.name }, file);
  }
  await call(verb, conversation, { id, text, names });
}

/** A camera's photo, made small enough for a model to look at. Any other file is left as it is. @param {File} file */
export async function fitted(file) {
  if (file.size <= LARGEST_PICTURE || !file.type.startsWith("image/")) return file;
  try {
    const picture = await createImageBitmap(file);
    const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
    const canvas = new OffscreenCanvas(picture.width * scale, picture.height * scale);
    const paint = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
    paint.fillStyle = "#fff";
    paint.fillRect(0, 0, canvas.width, canvas.height);
    paint.drawImage(picture, 0, 0, canvas.width, canvas.height);
    const smaller = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.82 });
    return new File([smaller], file.name.replace(/(\.\w+)?$/, ".jpg"), { type: smaller.type });
  } catch {
    return file;
  }
}
