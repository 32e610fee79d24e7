// Calls to the server that the page came from. Nothing in a link can name another.
import { byId } from "./dom.js";

/**
 * @typedef {string | [name: string, detail: string] | null} Piece Text, the start of an element, or its end.
 * @typedef {{label: string, data: string}} Button
 * @typedef {{body: Piece[], buttons: Button[]}} Message
 * @typedef {Message & {number: number, at: number, kind: string, id: string | null, by: string | null, files: string[], calls: string[]}} Item
 * @typedef {{from: number, items: Item[], has_earlier: boolean}} Stretch
 * @typedef {{stretch: Stretch, next: number, unread_ids: string[], unread: Item[]}} Stored
 * @typedef {{waiting: Item[], draft: Piece[], is_busy: boolean, unread: Record<string, number>, is_owner: boolean, can_write: boolean, can_sign_out: boolean, needs_model: boolean}} Live
 */

/** The conversation in which the screens run their commands. */
export const SCREENS = "screens";
/** The server answers within 8 s, even with no news. */
const PATIENCE = 12_000;

/** The server has said no, and would again. */
export class Refused extends Error {}

/** `signed-out`, and `sent` when a message has been taken. */
export const events = new EventTarget();

/** @param {string} verb @param {Record<string, string>} query */
export const address = (verb, query) => `page/${verb}?${new URLSearchParams(query)}`;

/** @param {string} conversation @param {string} path */
export const fileAddress = (conversation, path) => address("file", { in: conversation, path });

/** @param {number} status @param {string} text */
function answer(status, text) {
  // A proxy answers for a gateway that is down.
  const json = status < 500 || text.startsWith("{") ? JSON.parse(text) : null;
  if (status === 200) return json;
  if (status === 401) events.dispatchEvent(new Event("signed-out"));
  const message = json?.error?.message ?? "I cannot reach peaclaw.";
  throw status >= 500 || status === 408 ? new Error(message) : new Refused(message);
}

/** @param {string} verb @param {string} conversation @param {object} body @returns {Promise<any>} */
export async function call(verb, conversation = "", body = {}, stop = new AbortController()) {
  const timer = setTimeout(() => stop.abort(), verb === "list" ? 5 * PATIENCE : PATIENCE);
  const request = { method: "POST", body: JSON.stringify(body), signal: stop.signal };
  const [status, text] = await fetch(address(verb, { in: conversation }), request)
    .then(async (response) => /** @type {const} */ ([response.status, await response.text()]))
    .catch(() => /** @type {const} */ ([503, ""]));
  clearTimeout(timer);
  return answer(status, text);
}

/** It may take long, but not stall. @param {Record<string, string>} query @param {Blob} file */
export async function upload(query, file) {
  const request = new XMLHttpRequest();
  let timer = 0;
  request.upload.onprogress = request.onloadstart = () => {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), 3 * PATIENCE);
  };
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.open("POST", address("upload", query));
    request.send(file);
  });
  clearTimeout(timer);
  answer(request.status || 503, request.responseText);
}

/** @param {boolean} isOffline */
export function showOffline(isOffline) {
  byId("offline").hidden = !isOffline;
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
