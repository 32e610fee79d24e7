// What the models have cost, by the figures and the days of `peaclaw usage`.
import { call } from "./api.js";
import { card, fill, make } from "./dom.js";

/**
 * @typedef {{calls: number, tokens: Record<string, number>, usd: number | null, known_usd: number}} Sum
 * @typedef {{date: string, today: Sum, total: Sum, by_day: (Sum & {day: string})[], by_model: (Sum & {model: string})[]}} Usage
 */

const DAYS = 30;

/** Rounded up to the cent, as the gateway does it. @param {number} usd */
const dollars = (usd) => `$${Math.max(0, Math.ceil(usd * 100 - 1e-9) / 100).toFixed(2)}`;

/** @param {Sum} sum */
const tokens = (sum) => Object.values(sum.tokens).reduce((a, b) => a + b, 0);

/** @param {Sum} sum */
const cost = (sum) =>
  sum.usd === null && !sum.known_usd ? "Cost unknown" : dollars(sum.known_usd) + (sum.usd === null ? " or more" : "");

/** @param {string} name @param {Sum} sum */
const figure = (name, sum) =>
  make(
    "div",
    "figure",
    make("small", "", name),
    make("b", "", cost(sum)),
    make("small", "", `${tokens(sum).toLocaleString()} tokens`),
  );

/** The days are the gateway's, whatever this device's time zone. @param {Usage} usage */
function chart({ date, total, by_day }) {
  const measure = (/** @type {Sum | undefined} */ sum) => (sum ? (total.known_usd ? sum.known_usd : tokens(sum)) : 0);
  const most = Math.max(...by_day.map(measure), 0) || 1;
  const dates = Array.from({ length: DAYS }, (_, place) => new Date(Date.parse(date) - (DAYS - 1 - place) * 864e5));
  const named = (/** @type {Date} */ day) =>
    day.toLocaleDateString([], { day: "numeric", month: "short", timeZone: "UTC" });
  const bars = dates.map((day) => {
    const sum = by_day.find((it) => it.day === day.toISOString().slice(0, 10));
    const bar = make("i", { title: `${named(day)}: ${sum ? cost(sum) : "nothing"}` });
    bar.style.height = `${(100 * measure(sum)) / most}%`;
    return bar;
  });
  const ariaLabel =
    bars.flatMap((bar) => (bar.title.endsWith("nothing") ? [] : [bar.title])).join(", ") || "Nothing spent";
  return [
    make("div", { className: "chart", role: "img", ariaLabel }, ...bars),
    make("div", "pair", make("small", "", named(dates[0])), make("small", "", named(dates[DAYS - 1]))),
  ];
}

/** @type {import("./screens.js").Part} */
export function spend({ keepCurrent }) {
  const element = card("");
  keepCurrent(async () => {
    /** @type {Usage} */
    const usage = await call("usage");
    const models = usage.by_model.map((sum) =>
      make("div", "pair", make("span", "", sum.model), make("b", "", cost(sum))),
    );
    fill(
      element,
      make("div", "pair", figure("Today", usage.today), figure(`Last ${DAYS} days`, usage.total)),
      ...chart(usage),
      ...models,
    );
  });
  return element;
}
