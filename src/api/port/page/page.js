// The app: signing in, the frame round its views, and which view an address stands for.
import { call, events, pause, Refused, SCREENS, showOffline } from "./api.js";
import { chat } from "./chat.js";
import { attempt, byId, fill, form, icon, kept, make } from "./dom.js";
import { Feed } from "./feed.js";
import { conversations, linkTo } from "./list.js";
import { screen } from "./screens.js";
import { outgoing, sendAll } from "./sending.js";

/** @typedef {{element: HTMLElement, update: () => void}} View */

/** @type {[string, import("./dom.js").Icon, string][]} */
const TABS = [
  ["Chats", "chat", "#/"],
  ["Reminders", "bell", "#/jobs"],
  ["Files", "folder", "#/files"],
  ["More", "sliders", "#/more"],
];

/** @type {Feed | undefined} */
let feed;
/** @type {View | undefined} */
let view;
let isSignedIn = false;

const list = conversations(() => view?.update());
const main = make("main");
const tabs = TABS.map(([name, picture, href]) => make("a", { href }, icon(picture), name));

function changed() {
  if (!isSignedIn) return;
  view?.update();
  if (!feed?.live) return;
  const { unread, is_busy } = feed.live;
  list.update(
    document.body.dataset.view === "chat" ? feed.id : undefined,
    unread,
    `${feed.end} ${is_busy} ${location.hash}`,
  );
  // What has just come to the open conversation is being read.
  const isRead = (/** @type {string} */ id) => id === feed?.id && !feed.unread.length;
  const count = Object.entries(unread).reduce((sum, [id, some]) => sum + (isRead(id) ? 0 : some), 0);
  document.title = count ? `(${count}) peaclaw` : "peaclaw";
  document.body.classList.toggle("has-unread", count > 0);
  navigator.setAppBadge?.(count).catch(() => {});
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return "";
  }
}

function route() {
  if (location.hash.startsWith("#code=")) return location.reload();
  if (!isSignedIn) return;
  const [name = "", detail = "", number] = location.hash.slice(2).split("/").map(decoded);
  feed?.close();
  byId("problem").textContent = "";
  if (name === "chat") kept.set("open", detail);
  feed = name && name !== "chat" ? new Feed(SCREENS, changed, true) : new Feed(name ? detail : "", changed, !name);
  if (name === "chat") view = chat(feed, number ? Number(number) : undefined);
  else view = name ? screen(feed, name, detail) : undefined;
  document.body.dataset.view = name === "chat" ? "chat" : name ? "screen" : "list";
  const tab = ["", "chat"].includes(name) ? tabs[0] : (tabs.find(({ hash }) => hash === `#/${name}`) ?? tabs[3]);
  for (const link of tabs) link.ariaCurrent = link === tab ? "page" : null;
  fill(main, view?.element ?? make("p", "nothing", "Choose a conversation, or start a new one."));
  const field = matchMedia("(pointer: fine)").matches ? main.querySelector(".composer textarea") : null;
  /** @type {HTMLElement | null} */ (field ?? (view ?? list).element.querySelector("h1"))?.focus();
  changed();
}

/** The next person at this browser finds nothing of the last one's. */
function forget() {
  for (const key of kept.keys()) kept.set(key, null);
  outgoing.length = 0;
}

function describeDevice() {
  const find = (/** @type {string[]} */ names) => names.find((name) => navigator.userAgent.includes(name));
  const [system, browser] = [
    find(["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"]),
    find(["Firefox", "Edg", "Chrome", "Safari"]),
  ];
  return `${browser?.replace("Edg", "Edge") ?? "A browser"} on ${system ?? "a device"}`;
}

/** @param {string} text A code or a password. */
async function signIn(text) {
  await call("in", "", { text, name: describeDevice() });
  forget();
}

function askToSignIn() {
  const secret = make("input", { type: "password", required: true, autocomplete: "current-password" });
  const submit = () => signIn(secret.value).then(start);
  const parts = [
    make("img", { src: "icon.svg", alt: "", className: "logo" }),
    make("h1", "", "peaclaw"),
    make("p", "", "Send /page to me in your chat app, and open the link that I give you. Or type its code here."),
    make("p", "", "With no chat app, type the password that you made up for this page, or ask my owner for a link."),
    make("label", "field", "Code or password", secret),
    make("button", "main", "Sign in"),
  ];
  fill(byId("app"), make("main", "", form(submit, "sign-in", ...parts)));
  document.body.dataset.view = "sign-in";
  secret.focus();
}

async function start() {
  /** @type {import("./api.js").Live | undefined} */
  let live;
  while (!live) {
    try {
      await call("in");
      live = (await call("news", SCREENS)).live;
    } catch (error) {
      showOffline(!(error instanceof Refused));
      if (error instanceof Refused) return askToSignIn();
      await pause(2000);
    }
  }
  isSignedIn = true;
  fill(byId("app"), list.element, main, make("nav", { ariaLabel: "Sections" }, ...tabs));
  if (!location.hash) {
    // Back then leads to the list.
    history.replaceState(null, "", "#/");
    history.pushState(null, "", live.needs_model ? "#/model" : linkTo(kept.get("open") ?? ""));
  }
  route();
  sendAll();
}

events.addEventListener("sending", changed);
events.addEventListener("signed-out", () => {
  if (!isSignedIn) return;
  isSignedIn = false;
  forget();
  location.replace(location.pathname);
});
addEventListener("hashchange", route);
byId("problem").onclick = () => attempt(() => {});

const code = location.hash.match(/^#code=(\w+)/)?.[1];
if (location.hash.startsWith("#code=")) history.replaceState(null, "", location.pathname);
// A link that has been used still opens the page on the device that used it.
const refusal = code && (await signIn(code).catch((error) => error));
await start();
if (refusal && !isSignedIn) attempt(() => Promise.reject(refusal));
