// One conversation, kept like the server's by asking for news again and again.
import { call, events, pause, Refused, showOffline } from "./api.js";
import { byId } from "./dom.js";
import { forgetTaken, taken } from "./sending.js";

/** @import {Item, Live, Stored, Stretch} from "./api.js" */

export class Feed {
  /** @type {Item[]} */
  #items = [];
  /** Messages as the outbox had them, which the transcript may lack in part or in whole. @type {Map<string, Item>} */
  #copies = new Map();
  #mark = "";
  /** @type {number | undefined} */
  #next;
  #request = new AbortController();
  /** Counts the times that a wait was cut short on purpose. */
  #pokes = 0;
  #isOpen = true;
  /** The first entry that has been asked for, and the one after the last. */
  from = 0;
  end = 0;
  hasEarlier = false;
  /** @type {string[]} */
  unread = [];
  /** @type {Live | undefined} */
  live;

  /** @param {string} id @param {() => void} changed @param {boolean} eager Whether any change on the server counts. */
  constructor(id, changed, eager = false) {
    this.id = id;
    this.changed = changed;
    this.eager = eager;
    events.addEventListener("sent", this.#poke);
    document.addEventListener("visibilitychange", this.#poke);
    this.#follow();
  }

  close() {
    this.#isOpen = false;
    events.removeEventListener("sent", this.#poke);
    document.removeEventListener("visibilitychange", this.#poke);
    this.#poke();
  }

  /** All that there is to show, oldest first. */
  items() {
    const copies = new Map(this.#copies);
    const items = this.#items.map((item) => {
      const body = copies.get(item.id ?? "")?.body ?? item.body;
      copies.delete(item.id ?? "");
      return { ...item, body };
    });
    for (const loose of [...copies.values(), ...(this.live?.waiting ?? [])]) {
      items.splice(items.findLastIndex((item) => item.at <= loose.at) + 1, 0, loose);
    }
    return items;
  }

  async loadEarlier() {
    const before = this.from;
    /** @type {Stretch} */
    const stretch = await call("earlier", this.id, { number: before });
    if (before !== this.from) return;
    this.#items.unshift(...stretch.items);
    [this.from, this.hasEarlier] = [stretch.from, stretch.has_earlier];
    if (this.#isOpen) this.changed();
  }

  /** Only for what has been on a screen that someone could see. */
  markRead() {
    if (document.hidden || !this.unread.length) return;
    const names = this.unread.splice(0);
    call("read", this.id, { names }).catch(() => {
      this.#mark = "";
    });
  }

  #poke = () => {
    this.#pokes += 1;
    this.#request.abort();
  };

  async #follow() {
    let failures = 0;
    while (this.#isOpen) {
      const [pokes, stored] = [this.#pokes, taken()];
      this.#request = new AbortController();
      // A browser has few connections to a host, so a tab in the background holds none.
      const mark = failures || stored.length || document.hidden ? `${this.#mark}.` : this.#mark;
      try {
        const news = await call("news", this.id, { number: this.#next, mark, eager: this.eager }, this.#request);
        if (!this.#isOpen) return;
        failures = 0;
        showOffline(false);
        forgetTaken(stored);
        this.#take(news);
      } catch (error) {
        if (pokes !== this.#pokes) continue;
        if (!this.#isOpen) return;
        if (error instanceof Refused) byId("problem").textContent = error.message;
        failures += 1;
        showOffline(!(error instanceof Refused));
      }
      const rest = document.hidden ? 15_000 : Math.min(failures * 500, 3000) || (this.eager ? 300 : 50);
      this.#request = new AbortController();
      const poked = new Promise((resolve) => this.#request.signal.addEventListener("abort", resolve));
      if (pokes === this.#pokes) await Promise.race([pause(rest), poked]);
    }
  }

  /** @param {{mark: string, stored: Stored | null, live: Live}} news */
  #take({ mark, stored, live }) {
    if (stored) {
      const { from, items, has_earlier } = stored.stretch;
      if (from !== this.#next) [this.#items, this.from, this.hasEarlier] = [[], from, has_earlier];
      this.#items = [...this.#items.filter((item) => item.number < from), ...items];
      [this.#next, this.end, this.unread] = [stored.next, Number.parseInt(mark, 10), stored.unread_ids];
      for (const copy of stored.unread) {
        if (copy.id && !this.#copies.has(copy.id)) this.#copies.set(copy.id, copy);
      }
    }
    [this.#mark, this.live] = [mark, live];
    this.changed();
  }
}
