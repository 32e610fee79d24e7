// An open conversation.
import { call } from "./api.js";
import { composer } from "./composer.js";
import { arrange, attempt, button, byId, header, iconButton, kept, make } from "./dom.js";
import { titleOf } from "./list.js";
import { markup, wordsOf } from "./markup.js";
import { markPressed, outgoingRow, rowsOf } from "./messages.js";
import { outgoing } from "./sending.js";

/** @import {Feed} from "./feed.js" */
/** @import {View} from "./page.js" */

const OPENERS = ["What can you do?", "Remind me in 20 minutes to take a break", "Help me plan dinners for this week"];

/** @param {Feed} feed @param {number | undefined} found The entry that a search led to. @returns {View} */
export function chat(feed, found) {
  const { id } = feed;
  const place = `place ${id}`;
  /** The entry to scroll to, once it is loaded. @type {number | undefined} */
  let goal = found ?? kept.get(place) ?? undefined;
  let isAtEnd = goal === undefined;
  let isLoading = false;
  /** @type {string | undefined} */
  let firstUnread;
  /** @type {Set<string | null> | undefined} */
  let announced;

  const log = make("div", { className: "log", role: "log", ariaLive: "off", ariaLabel: "Messages" });
  const earlier = Object.assign(button("Earlier messages", loadEarlier, "earlier"), { hidden: true });
  const inner = make("div", "column", earlier, log);
  const scroller = make("div", { className: "scroller", tabIndex: 0 }, inner);
  const latest = Object.assign(iconButton("down", "Go to the latest", toEnd, "latest"), { hidden: true });
  const writing = composer(id, toEnd);
  const remove = Object.assign(iconButton("bin", "Delete this conversation", erase), { hidden: true });
  const head = header(titleOf(id), "#/", remove);
  const element = make("div", "view chat", head, scroller, make("div", "dock", latest, writing.element));

  const entries = () => /** @type {HTMLElement[]} */ ([...log.querySelectorAll("[data-number]")]);
  const topmost = () => entries().find((entry) => entry.offsetTop + entry.offsetHeight > scroller.scrollTop);

  function toEnd() {
    [isAtEnd, goal, latest.hidden] = [true, undefined, true];
    scroller.scrollTop = scroller.scrollHeight;
    kept.set(place, null);
    feed.markRead();
  }

  async function loadEarlier() {
    if (isLoading) return;
    isLoading = true;
    await feed.loadEarlier().finally(() => {
      isLoading = false;
    });
    update();
  }

  async function erase() {
    if (!confirm("Delete this conversation for good?")) return;
    await call("delete", id);
    kept.set("open", null);
    location.replace("#/");
  }

  function welcome() {
    const openers = OPENERS.map((words) => button(words, () => writing.edit(words)));
    const picture = make("img", { src: "icon.svg", alt: "", className: "logo" });
    return make("div", "welcome", picture, make("h2", "", "What can I do for you?"), ...openers);
  }

  function update() {
    const { live } = feed;
    const items = feed.items();
    if (live && !announced) firstUnread = feed.unread[0];
    const rows = rowsOf(id, items, firstUnread);
    const [ids, draft] = [new Set(items.map((item) => item.id)), live?.draft ?? []];
    if (live?.is_busy) {
      const dots = () =>
        make("div", { className: "dots", role: "img", ariaLabel: "Working" }, make("i"), make("i"), make("i"));
      const row = () => make("article", "said draft", draft.length ? markup(draft) : dots());
      rows.push({ key: `draft ${JSON.stringify(draft)}`, make: row });
    }
    const unsent = outgoing.filter((sent) => sent.conversation === id && !ids.has(sent.id));
    rows.push(...unsent.map((sent) => outgoingRow(sent, items, writing.edit)));
    if (live && !rows.length && !feed.hasEarlier) rows.push({ key: "welcome", make: welcome });

    const anchor = isAtEnd ? undefined : topmost();
    const offset = (anchor?.offsetTop ?? 0) - scroller.scrollTop;
    earlier.hidden = !feed.hasEarlier;
    arrange(log, rows);
    markPressed(log, items);
    if (anchor?.isConnected) scroller.scrollTop = anchor.offsetTop - offset;
    if (!live) return;

    head.children[1].textContent = titleOf(id);
    [writing.stop.hidden, writing.element.hidden, remove.hidden] = [!live.is_busy, !live.can_write, !id || !feed.end];
    const news = items.filter((item) => item.id && feed.unread.includes(item.id) && !announced?.has(item.id));
    if (announced && news.length) byId("spoken").textContent = news.map((item) => wordsOf(item.body)).join(" ");
    announced = ids;
    settle();
  }

  /** Goes to where the reader should be, and loads what that takes. */
  function settle() {
    const wanted = goal;
    if (wanted !== undefined && !(feed.hasEarlier && feed.from > wanted)) {
      const entry = entries().find((it) => Number(it.dataset.number) >= wanted);
      goal = undefined;
      if (found !== undefined) entry?.classList.add("found");
      scroller.scrollTop = entry ? entry.offsetTop - (found === undefined ? 0 : 60) : scroller.scrollHeight;
      scrolled();
    }
    if (isAtEnd) toEnd();
    latest.classList.toggle("main", feed.unread.length > 0);
    if (feed.hasEarlier && (goal !== undefined || scroller.scrollTop < 200)) loadEarlier().catch(() => {});
  }

  let lastTop = 0;
  function scrolled() {
    if (goal !== undefined || !feed.live) return;
    const isNearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    // Only the reader scrolls up. A picture that has just loaded moves the end away too.
    isAtEnd = isNearEnd || (isAtEnd && scroller.scrollTop >= lastTop);
    [lastTop, latest.hidden] = [scroller.scrollTop, isAtEnd];
    kept.set(place, isAtEnd ? null : Number(topmost()?.dataset.number ?? 0));
    if (isAtEnd) feed.markRead();
    else if (feed.hasEarlier && scroller.scrollTop < 200) loadEarlier().catch(() => {});
  }

  scroller.onscroll = scrolled;
  const sizes = new ResizeObserver(() => isAtEnd && feed.live && element.isConnected && toEnd());
  sizes.observe(inner);
  sizes.observe(scroller);
  element.ondragover = (event) => event.preventDefault();
  element.ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    attempt(() => writing.add(event.dataTransfer?.files));
  };
  return { element, update };
}
