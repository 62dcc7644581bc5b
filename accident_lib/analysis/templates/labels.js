// A user's labels, in the browser's storage, and as a CSV file.
// They are kept under the digest of a clip's content, not under a report or a name. So every report of a video shows
// the same labels, and two videos of one name never share any.
// A verdict is { moment, answer, box }: `moment` is the time of the card that was judged, and is null for a crash
// that was added without a card. `answer` is null for "no crash".
const SAME_CARD = 2; // seconds that an event may move between two runs
const unsaved = new Map(); // by storage key, what the browser refused to keep
const storageKey = (clip) => `accident-labels-1:${clip.digest}`;

function warnOfStorage(error) {
  for (const note of document.querySelectorAll(".storage")) {
    note.textContent = `This browser cannot keep your labels (${error.name}). Download them before you leave.`;
    note.hidden = false;
  }
}

// Always read afresh, as another tab may have written since.
function verdictsOf(clip) {
  if (!clip.digest) return [];
  try {
    return unsaved.get(storageKey(clip)) ?? JSON.parse(localStorage.getItem(storageKey(clip))) ?? [];
  } catch (error) {
    warnOfStorage(error);
    return [];
  }
}

function keepVerdicts(clip, verdicts) {
  try {
    localStorage.setItem(storageKey(clip), JSON.stringify(verdicts));
    unsaved.delete(storageKey(clip));
  } catch (error) {
    unsaved.set(storageKey(clip), verdicts);
    warnOfStorage(error);
  }
  dispatchEvent(new Event("labels"));
}

// The one of a clip's verdicts that is about this card. The only card of a short clip stands for the whole clip,
// wherever a run puts its answer. A verdict that fits no card is still listed and downloaded.
function verdictOn(card, verdicts = verdictsOf(card.clip)) {
  const { cards: siblings, duration } = card.clip;
  const distance = (verdict, other = card) => Math.abs(verdict.moment - other.answer[0]);
  const isWholeClip = siblings.length === 1 && duration <= shortClip;
  const fits = (verdict) => distance(verdict) <= SAME_CARD && nearest(siblings, (other) => distance(verdict, other)) === card;
  return nearest(verdicts.filter((verdict) => verdict.moment !== null && (isWholeClip || fits(verdict))), distance);
}

function verdictInWords({ answer }) {
  return answer ? `${answer[3]} at ${seconds(answer[0])}` : "no crash";
}

const isJudged = (clip, verdicts) => clip.cards.every((card) => verdictOn(card, verdicts));

// A clip is "none" only once all its cards are cleared: one false event says nothing of the others.
function rowsOf(clip) {
  const verdicts = verdictsOf(clip);
  const crashes = verdicts.filter((verdict) => verdict.answer).sort((a, b) => a.answer[0] - b.answer[0]);
  if (crashes.length) return crashes.map(({ answer, box }) => [clip.cell, ...answer, ...(box ?? ["", "", "", ""])]);
  return isJudged(clip, verdicts) ? [[clip.cell, "", "", "", "none", "", "", "", ""]] : [];
}

function csvCell(value) {
  if (typeof value === "number") return String(Number(value.toFixed(5)));
  return /[",;\t\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value;
}

function downloadLabels() {
  const header = ["path", "accident_time", "center_x", "center_y", "type", "x1", "y1", "x2", "y2"];
  const lines = [header, ...clips.flatMap(rowsOf)].map((row) => `${row.map(csvCell).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  Object.assign(make("a"), { href, download: "labels.csv" }).click();
}

function showLabelCount() {
  const begun = clips.filter((clip) => verdictsOf(clip).length);
  const listed = begun.filter((clip) => rowsOf(clip).length).length;
  const unfinished = begun.filter((clip) => !isJudged(clip, verdictsOf(clip))).length;
  const warning = unfinished ? ` Cards are left to judge in ${counted(unfinished, "clip")}.` : "";
  byId("labelled").textContent = begun.length ? `You have labelled ${counted(listed, "clip")}.${warning}` : "Open a card to label it.";
  byId("download").disabled = !listed;
}

byId("download").onclick = downloadLabels;
addEventListener("labels", showLabelCount);
addEventListener("storage", () => dispatchEvent(new Event("labels")));
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
showLabelCount();
