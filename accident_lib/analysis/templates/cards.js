// Drawing one card.
const PARTS = [["T", "time"], ["S", "place"], ["C", "type"]];

// Only the excerpts in view are loaded and played.
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    target.autoplay = isIntersecting && !still;
    if (isIntersecting) target.src = target.dataset.file;
    else target.removeAttribute("src");
    target.load();
  }
});

function lengthOf(clip) {
  return Math.max(clip.duration ?? 1, ...(clip.crashes ?? []), ...timesOf(clip), ...clip.candidates.map(([time]) => time));
}

function findingOf({ event, clip, answer }) {
  if (event === undefined) return "";
  if (event) return `Probable crash${clip.events > 1 ? ` ${event} of ${clip.events}` : ""} at ${clockTime(answer[0])}.`;
  return `No probable crash was found${clip.events ? " at this moment" : ""}. This answer is only a best guess.`;
}

function timelineOf(card, length) {
  const { clip } = card;
  const left = (time) => percent(time / length);
  const ticks = clip.candidates.map(([time, strength]) => {
    const bar = make("i", "candidate", [], { height: percent(0.1 + 0.9 * strength) });
    const tick = button([bar], () => openCard(card, time), "tick");
    tick.style.left = left(time);
    tick.title = `Open the candidate at ${seconds(time)}`;
    tick.tabIndex = -1; // the player lists them for the keyboard
    return tick;
  });
  const said = card.isAnswer ? clip.stages : [];
  return make("div", "timeline", [
    ...ticks,
    ...said.flatMap((each, n) => each ? make("i", "mark", [], { left: left(each[0]), top: "70%", ...colour(n) }) : []),
    ...(clip.crashes ?? []).map((time) => make("i", "mark truth", [], { left: left(time), top: "25%" })),
  ]);
}

function marksOf(card) {
  const marks = [];
  if (card.true_box) marks.push(make("i", "box", [], around(card.true_box)));
  else if (card.truth) marks.push(make("i", "mark truth", [], at(card.truth)));
  for (const [n, each] of (card.isAnswer ? card.clip.stages : []).entries()) {
    const isElsewhere = each && (each[1] !== card.answer[1] || each[2] !== card.answer[2]);
    if (isElsewhere) marks.push(make("i", "mark", [], { ...at(each), ...colour(n) }));
  }
  return [...marks, make("i", "mark ring", [], at(card.answer))];
}

function screenOf(card, timeline, ends, length) {
  const wide = (card.clip.shape ?? 16 / 9) / (16 / 9);
  const picture = make("div", "picture", marksOf(card), { width: percent(Math.min(1, wide)), height: percent(Math.min(1, 1 / wide)) });
  const caption = make("span", "caption", [card.clip.problem ?? ""]);
  const screen = make("div", "screen", [picture, caption]);
  if (!card.excerpts) return screen;

  const video = Object.assign(make("video"), { muted: true, loop: true, playsInline: true });
  const band = make("i", "window");
  const playhead = make("i", "playhead");
  let shown = 0;
  const other = button([], () => choose(1 - shown));
  function follow(position) {
    const time = card.excerpts[shown][1] + position;
    caption.textContent = `${time.toFixed(1)} s`;
    playhead.style.left = percent(time / length);
  }
  function choose(excerpt) {
    shown = excerpt;
    const [file, start, end] = card.excerpts[shown];
    video.dataset.file = file;
    Object.assign(band.style, { left: percent(start / length), width: percent((end - start) / length) });
    other.textContent = shown ? "Show the answer's moment" : "Show the true moment";
    follow(0);
    inView.unobserve(video);
    inView.observe(video);
  }
  onEachFrame(video, follow);
  video.onerror = () => (caption.textContent = MOVED);
  screen.onclick = () => openCard(card);
  choose(0);
  picture.prepend(video);
  timeline.prepend(band, playhead);
  if (card.excerpts.length > 1) ends.firstChild.after(other);
  return screen;
}

function tableOf(card) {
  const cells = ([time, x, y, type]) => [seconds(time), `${x.toFixed(2)}, ${y.toFixed(2)}`, type];
  function row(name, texts, kind = "") {
    const isWrong = (n) => kind === "final" && card.scores?.[n] < MISS;
    return make("tr", kind, [make("th", "", name), ...texts.map((text, n) => make("td", isWrong(n) ? "bad" : "", [text]))]);
  }
  const stageRow = (each, n) => each ? row([make("i", "mark", [], colour(n)), stages[n]], cells(each), n === final ? "final" : "") : [];
  const rows = card.isAnswer ? card.clip.stages.flatMap(stageRow) : [row(["event"], cells(card.answer), "final")];
  if (card.truth) rows.push(row([make("i", "mark truth"), "truth"], cells(card.truth)));
  return make("table", "", [make("thead", "", [row(["Stage"], ["Time", "Point", "Type"])]), make("tbody", "", rows)]);
}

function showVerdict(article) {
  const verdict = verdictOn(article.card);
  article.querySelector(".verdict").textContent = verdict ? `Your label: ${verdictInWords(verdict)}` : "";
}

function articleOf(card) {
  const { clip } = card;
  const length = lengthOf(clip);
  const timeline = timelineOf(card, length);
  const end = clip.duration ? `${length.toFixed(1)} s` : "length unknown";
  const ends = make("div", "ends quiet", [make("span", "", ["0 s"]), make("span", "", [end])]);
  const parts = (card.scores ?? []).map((score, n) =>
    make("span", score < MISS ? "bad" : "", [`${PARTS[n][1]} ${PARTS[n][0]} ${score.toFixed(2)}`]));
  const facts = Object.values(clip.facts);
  if (card.confidence !== null) facts.push(`crash confidence ${card.confidence.toFixed(2)}`);
  if (clip.crashes && !card.truth) facts.push(`truth: ${clip.crashes.map(clockTime).join(", ") || "no crash"}`);
  const replies = clip.replies.map(([stage, reply]) => make("p", "", [`${stage}: ${reply}`]));
  const text = make("div", "text", [
    make("div", "heading", [make("h2", "", [clip.path]), make("span", "parts", parts)]),
    make("p", card.event ? "finding" : "finding guess", [findingOf(card)]),
    timeline,
    ends,
    tableOf(card),
  ]);
  if (clip.status !== "ok") text.append(make("p", "bad", [clip.status]));
  if (facts.length) text.append(make("p", "quiet", [facts.join(" · ")]));
  if (replies.length) text.append(make("details", "", [make("summary", "", ["What the model said"]), ...replies]));
  const opener = clip.digest ? [button(["Open"], () => openCard(card), "open")] : [];
  text.append(make("div", "row", [...opener, make("b", "verdict")]));
  const article = make("article", "", [screenOf(card, timeline, ends, length), text]);
  article.card = card;
  article.tabIndex = -1;
  showVerdict(article);
  return article;
}

addEventListener("labels", () => document.querySelectorAll("article").forEach(showVerdict));
