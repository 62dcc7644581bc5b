"use strict";
// An answer is [time, x, y, type]. Text only ever enters the page as text nodes.
const byId = (id) => document.getElementById(id);
const { cards, stages, final, colours } = JSON.parse(byId("data").textContent);
const BATCH = 24;
const MISS = 0.5; // a T, S or C below this counts as wrong
const still = matchMedia("(prefers-reduced-motion: reduce)").matches;

function make(tag, className = "", children = [], style = {}) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  Object.assign(node.style, style);
  return node;
}

const percent = (share) => `${100 * share}%`;
const seconds = (time) => `${time.toFixed(2)} s`;
const colour = (stage) => ({ background: colours[stage % colours.length] });
const at = ([, x, y]) => ({ left: percent(x), top: percent(y) });
const mean = (values) => values && values.reduce((a, b) => a + b) / values.length;
const timesOf = (card) => card.stages.filter(Boolean).map(([time]) => time);

// Only the excerpts in view are loaded and played.
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    target.autoplay = isIntersecting && !still;
    if (isIntersecting) target.src = target.dataset.file;
    else target.removeAttribute("src");
    target.load();
  }
});

function timelineOf(card, length) {
  const left = (time) => percent(time / length);
  return make("div", "timeline", [
    ...card.candidates.map(([time, p]) => make("i", "candidate", [], { left: left(time), height: percent(0.1 + 0.9 * p) })),
    ...card.stages.flatMap((each, n) => each ? make("i", "mark", [], { left: left(each[0]), top: "70%", ...colour(n) }) : []),
    ...(card.truth ? [make("i", "mark truth", [], { left: left(card.truth[0]), top: "25%" })] : []),
  ]);
}

function screenOf(card, timeline, ends, length) {
  const wide = (card.shape ?? 16 / 9) / (16 / 9);
  const picture = make("div", "picture", [], { width: percent(Math.min(1, wide)), height: percent(Math.min(1, 1 / wide)) });
  if (card.box) {
    const [x1, y1, x2, y2] = card.box;
    picture.append(make("i", "box", [], { ...at([0, x1, y1]), width: percent(x2 - x1), height: percent(y2 - y1) }));
  } else if (card.truth) picture.append(make("i", "mark truth", [], at(card.truth)));
  const elsewhere = (each) => each && (each[1] !== card.answer[1] || each[2] !== card.answer[2]);
  card.stages.forEach((each, n) => elsewhere(each) && picture.append(make("i", "mark", [], { ...at(each), ...colour(n) })));
  picture.append(make("i", "mark ring", [], at(card.answer)));
  const caption = make("span", "caption", [card.problem ?? ""]);
  const screen = make("div", "screen", [picture, caption]);
  if (!card.excerpts.length) return screen;

  const video = Object.assign(make("video"), { muted: true, loop: true, playsInline: true, controls: still });
  const [band, playhead, button] = [make("i", "window"), make("i", "playhead"), make("button")];
  let shown = 0;
  function follow() {
    const time = card.excerpts[shown][1] + video.currentTime;
    caption.textContent = `${time.toFixed(1)} s`;
    playhead.style.left = percent(time / length);
  }
  function choose(excerpt) {
    const [file, start, end] = card.excerpts[(shown = excerpt)];
    video.dataset.file = file;
    Object.assign(band.style, { left: percent(start / length), width: percent((end - start) / length) });
    button.textContent = shown ? "Show the answer's moment" : "Show the true moment";
    follow();
    inView.unobserve(video);
    inView.observe(video);
  }
  video.ontimeupdate = follow;
  video.onerror = () => (caption.textContent = "cannot play: keep report_files beside this page");
  button.onclick = () => choose(1 - shown);
  choose(0);
  picture.prepend(video);
  timeline.prepend(band, playhead);
  if (card.excerpts.length > 1) ends.firstChild.after(button);
  return screen;
}

function tableOf(card) {
  const cells = ([time, x, y, type]) => [seconds(time), `${x.toFixed(2)}, ${y.toFixed(2)}`, type];
  const row = (name, texts, kind) => make("tr", kind, [make("th", "", name), ...texts.map((text) => make("td", "", [text]))]);
  const rows = card.stages.flatMap((each, n) =>
    each ? row([make("i", "mark", [], colour(n)), stages[n]], cells(each), n === final ? "final" : "") : []);
  if (card.truth) rows.push(row([make("i", "mark truth"), "truth"], cells(card.truth)));
  return make("table", "", [make("thead", "", [row(["Stage"], ["Time", "Point", "Type"])]), make("tbody", "", rows)]);
}

function articleOf(card) {
  const length = Math.max(card.duration ?? 1, card.truth?.[0] ?? 0, ...timesOf(card), ...card.candidates.map(([time]) => time));
  const timeline = timelineOf(card, length);
  const end = card.duration ? `${length.toFixed(1)} s` : "length unknown";
  const ends = make("div", "ends quiet", [make("span", "", ["0 s"]), make("span", "", [end])]);
  const parts = (card.scores ?? []).map((score, n) => make("span", score < MISS ? "bad" : "", [`${"TSC"[n]} ${score.toFixed(2)}`]));
  const facts = Object.values(card.facts);
  if (card.confidence !== null) facts.push(`crash confidence ${card.confidence.toFixed(2)}`);
  const replies = card.replies.map(([stage, reply]) => make("p", "", [`${stage}: ${reply}`]));
  const text = make("div", "text", [
    make("div", "heading", [make("h2", "", [card.path]), make("span", "parts", parts)]),
    timeline,
    ends,
    tableOf(card),
  ]);
  if (card.status !== "ok") text.append(make("p", "bad", [card.status]));
  if (facts.length) text.append(make("p", "quiet", [facts.join(" · ")]));
  if (replies.length) text.append(make("details", "", [make("summary", "", ["What the model said"]), ...replies]));
  return make("article", "", [screenOf(card, timeline, ends, length), text]);
}

// Smallest key first. A clip without the key goes last, and an order that no clip has a key for is not offered.
const ORDERS = {
  "Worst first": (card) => mean(card.scores),
  "Best first": (card) => -mean(card.scores),
  "Time error": (card) => card.truth && -Math.abs(card.answer[0] - card.truth[0]),
  "Point error": (card) => card.scores?.[1],
  "Least confident": (card) => card.confidence ?? undefined,
  "Most confident": (card) => -(card.confidence ?? undefined),
  "Stages disagree": (card) => (stages.length > 1 ? Math.min(...timesOf(card)) - Math.max(...timesOf(card)) : undefined),
  "Longest": (card) => -(card.duration ?? undefined),
  "Name": () => 0,
};

function outcomesOf(card) {
  const wrong = ["wrong time", "wrong place", "wrong type"].filter((_, n) => card.scores?.[n] < MISS);
  return [...wrong, card.scores && !wrong.length ? "all right" : "", card.fell_back ? "fell back" : ""];
}

const FILTERS = { "Outcome": outcomesOf, "Answered type": (card) => [card.answer[3]], "True type": (card) => [card.truth?.[3]] };
for (const name of new Set(cards.flatMap((card) => Object.keys(card.facts)))) FILTERS[name] = (card) => [card.facts[name]];

const filters = Object.entries(FILTERS).flatMap(([name, valuesOf]) => {
  const values = [...new Set(cards.flatMap(valuesOf))].filter(Boolean).sort();
  if (!cards.some((card) => values.some((value) => !valuesOf(card).includes(value)))) return [];
  const select = make("select", "", [new Option("any", ""), ...values.map((value) => new Option(value, value))]);
  select.name = name;
  byId("controls").append(make("label", "", [name, select]));
  return (card) => !select.value || valuesOf(card).includes(select.value);
});
for (const [name, key] of Object.entries(ORDERS)) {
  if (cards.some((card) => Number.isFinite(key(card)))) byId("sort").append(new Option(name));
}

let chosen = [];
const nearEnd = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && showMore(), { rootMargin: "600px" });

function showMore() {
  const drawn = byId("cards").childElementCount;
  byId("cards").append(...chosen.slice(drawn, drawn + BATCH).map(articleOf));
  byId("more").hidden = drawn + BATCH >= chosen.length;
}

function refresh() {
  const words = byId("search").value.toLowerCase();
  const order = ORDERS[byId("sort").value];
  const rank = (card) => (Number.isFinite(order(card)) ? order(card) : Number.MAX_VALUE);
  chosen = cards
    .filter((card) => `${card.path} ${card.status}`.toLowerCase().includes(words) && filters.every((keeps) => keeps(card)))
    .map((card) => [rank(card), card])
    .sort(([a, first], [b, second]) => a - b || (first.path < second.path ? -1 : 1))
    .map(([, card]) => card);
  byId("count").textContent = `${chosen.length.toLocaleString("en")} of ${cards.length.toLocaleString("en")} clips`;
  inView.disconnect();
  byId("cards").replaceChildren();
  showMore();
}

byId("controls").oninput = refresh;
byId("controls").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
refresh();
nearEnd.observe(byId("more"));
