// Which cards are listed, and in what order.
const BATCH = 24;
const mean = (values) => values && values.reduce((a, b) => a + b) / values.length;

// Smallest key first. A card without the key goes last, and an order that no card has a key for is not offered.
const ORDERS = {
  "Worst first": (card) => mean(card.scores),
  "Best first": (card) => -mean(card.scores),
  "Time error": (card) => card.truth && -Math.abs(card.answer[0] - card.truth[0]),
  "Point error": (card) => card.scores?.[1],
  "Most confident": (card) => -(card.confidence ?? undefined),
  "Least confident": (card) => card.confidence ?? undefined,
  "Stages disagree": ({ clip }) => (stages.length > 1 ? Math.min(...timesOf(clip)) - Math.max(...timesOf(clip)) : undefined),
  "Longest": ({ clip }) => -(clip.duration ?? undefined),
  "Name": () => 0,
};

function outcomesOf(card) {
  const wrong = ["wrong time", "wrong place", "wrong type"].filter((_, n) => card.scores?.[n] < MISS);
  return [...wrong, card.scores && !wrong.length ? "all right" : "", card.clip.fell_back ? "fell back" : ""];
}

const FILTERS = {
  "Outcome": outcomesOf,
  "Finding": ({ event }) => (event === undefined ? [] : [event ? "probable crash" : "best guess"]),
  "Answered type": (card) => [card.answer[3]],
  "True type": (card) => [card.truth?.[3]],
};
for (const name of new Set(clips.flatMap((clip) => Object.keys(clip.facts)))) FILTERS[name] = ({ clip }) => [clip.facts[name]];

function addFilter(name, values, valuesOf) {
  const select = make("select", "", [new Option("any", ""), ...values.map((value) => new Option(value, value))]);
  select.name = name;
  byId("controls").append(make("label", "", [name, select]));
  return (card) => !select.value || valuesOf(card).includes(select.value);
}

// A filter that would keep every card is not offered.
const filters = Object.entries(FILTERS).flatMap(([name, valuesOf]) => {
  const values = [...new Set(cards.flatMap(valuesOf))].filter(Boolean).sort();
  return cards.some((card) => values.some((value) => !valuesOf(card).includes(value))) ? addFilter(name, values, valuesOf) : [];
});
if (clips.some((clip) => clip.digest)) {
  filters.push(addFilter("Your label", ["given", "not given"], (card) => [verdictOn(card) ? "given" : "not given"]));
}
for (const [name, key] of Object.entries(ORDERS)) {
  if (cards.some((card) => Number.isFinite(key(card)))) byId("sort").append(new Option(name));
}

let chosen = [];
const nearEnd = new IntersectionObserver((entries) => {
  // A keyboard that has just reached the button must not have it pushed away.
  if (entries.at(-1).isIntersecting && document.activeElement !== byId("more")) showMore();
}, { rootMargin: "600px" });

// Returns the first new card.
function showMore() {
  const drawn = byId("cards").childElementCount;
  const articles = chosen.slice(drawn, drawn + BATCH).map(articleOf);
  byId("cards").append(...articles);
  byId("more").hidden = drawn + BATCH >= chosen.length;
  return articles[0];
}

function byName(first, second) {
  if (first.clip === second.clip) return first.answer[0] - second.answer[0];
  return first.clip.path < second.clip.path ? -1 : 1;
}

function refresh() {
  const words = byId("search").value.trim().toLowerCase();
  const matches = ({ path, status }) => `${path} ${status === "ok" ? "" : status}`.toLowerCase().includes(words);
  const order = ORDERS[byId("sort").value];
  const rank = (card) => (Number.isFinite(order(card)) ? order(card) : Number.MAX_VALUE);
  chosen = cards
    .filter((card) => matches(card.clip) && filters.every((keeps) => keeps(card)))
    .map((card) => [rank(card), card])
    .sort(([a, first], [b, second]) => a - b || byName(first, second))
    .map(([, card]) => card);
  byId("count").textContent = `${chosen.length.toLocaleString("en")} of ${counted(cards.length, cards.length > clips.length ? "card" : "clip")}`;
  byId("empty").hidden = chosen.length > 0;
  inView.disconnect();
  byId("cards").replaceChildren();
  showMore();
}

byId("more").onclick = () => showMore().focus();
