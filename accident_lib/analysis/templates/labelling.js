// Editing the label of the card in the player. Each edit is kept at once, and can be undone.
const NUDGE = 0.01; // of the picture, for a key press
const LEAST_DRAG = 0.01; // of the picture. A shorter drag is a click
const FIRST_BOX = 0.1; // of the picture, the side of a box that the keyboard starts
const undoable = []; // the open clip's verdicts before each edit

// The user's crash on this card, or else the run's.
function currentLabel() {
  const verdict = verdictOn(player.card);
  const { answer, box } = verdict?.answer ? verdict : player.card;
  return { answer, box };
}

function changeVerdicts(change) {
  const { clip } = player.card;
  const before = verdictsOf(clip);
  const after = change(before);
  const times = after.filter((verdict) => verdict.answer).map((verdict) => verdict.answer[0].toFixed(3));
  if (new Set(times).size < times.length) {
    showLabel();
    return say("Not kept: this clip already has a crash at that time.");
  }
  undoable.push(before);
  say("");
  keepVerdicts(clip, after);
}

function judge({ answer, box }) {
  changeVerdicts((verdicts) => {
    const old = verdictOn(player.card, verdicts);
    return [...verdicts.filter((verdict) => verdict !== old), { moment: player.card.answer[0], answer, box }];
  });
}

function undo() {
  if (undoable.length) keepVerdicts(player.card.clip, undoable.pop());
  else say("There is nothing to undo on this card.");
}

const accept = () => judge(currentLabel());
const markNoCrash = () => judge({ answer: null, box: null });

function setTime(time) {
  const { answer, box } = currentLabel();
  const length = lengthOf(player.card.clip);
  if (time >= 0 && time <= length) return judge({ answer: [time, ...answer.slice(1)], box });
  showLabel();
  say(`Not kept: the time must be between 0 and ${seconds(length)}.`);
}

function setType(type) {
  const { answer, box } = currentLabel();
  judge({ answer: [...answer.slice(0, 3), type], box });
}

function setPlace(x, y, box) {
  const [time, , , type] = currentLabel().answer;
  judge({ answer: [time, clamp(x), clamp(y), type], box });
}

const boxAt = (x, y, width, height) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2].map((side) => clamp(side));

function moveTo(x, y) {
  const { box } = currentLabel();
  setPlace(x, y, box && boxAt(clamp(x), clamp(y), box[2] - box[0], box[3] - box[1]));
}

function nudge(across, down, resizes) {
  const { answer: [, x, y], box } = currentLabel();
  if (!resizes) return moveTo(x + across * NUDGE, y + down * NUDGE);
  const [x1, y1, x2, y2] = box ?? [0, 0, FIRST_BOX, FIRST_BOX];
  const grown = (side, steps) => Math.max(NUDGE, side + 2 * steps * NUDGE);
  setPlace(x, y, boxAt(x, y, grown(x2 - x1, across), grown(y2 - y1, down)));
}

// The card's own label stays, and the new one copies its place and type.
function addCrash() {
  if (!player.reel) return;
  const { answer, box } = currentLabel();
  changeVerdicts((verdicts) => [...verdicts, { moment: null, answer: [currentTime(), ...answer.slice(1)], box }]);
}

function verdictRow(verdict) {
  const text = JSON.stringify(verdict);
  const remove = () => changeVerdicts((verdicts) => verdicts.filter((other) => JSON.stringify(other) !== text));
  const place = verdict.answer ? "" : ` (card at ${seconds(verdict.moment)})`;
  return make("li", "row", [verdictInWords(verdict) + place, button(["Remove"], remove)]);
}

function showLabel() {
  if (!player.card) return;
  const verdict = verdictOn(player.card);
  const { answer, box } = currentLabel();
  const marks = [make("i", "mark own", [], at(answer)), ...(box ? [make("i", "box own", [], around(box))] : [])];
  byId("own").replaceChildren(...(verdict && !verdict.answer ? [] : marks));
  byId("own").className = verdict ? "" : "proposed";
  byId("state").textContent = verdict ? `Your label: ${verdictInWords(verdict)}` : "Not labelled yet";
  byId("time").value = answer[0];
  byId("type").value = answer[3];
  const hadFocus = byId("verdicts").contains(document.activeElement);
  byId("verdicts").replaceChildren(...verdictsOf(player.card.clip).map(verdictRow));
  if (hadFocus) byId("stage").focus();
}

function pointOf(event) {
  const { left, top, width, height } = byId("stage").getBoundingClientRect();
  return [clamp((event.clientX - left) / width), clamp((event.clientY - top) / height)];
}

let dragStart = null;

function draggedBox(event) {
  const [x, y] = pointOf(event);
  const [startX, startY] = dragStart;
  return [Math.min(x, startX), Math.min(y, startY), Math.max(x, startX), Math.max(y, startY)];
}

byId("stage").onpointerdown = (event) => {
  if (event.button !== 0 || !player.reel) return;
  dragStart = pointOf(event);
  byId("stage").setPointerCapture(event.pointerId);
};
byId("stage").onpointermove = (event) => {
  if (dragStart) byId("own").replaceChildren(make("i", "box own", [], around(draggedBox(event))));
};
byId("stage").onpointerup = (event) => {
  if (!dragStart) return;
  const [x1, y1, x2, y2] = draggedBox(event);
  dragStart = null;
  if (Math.min(x2 - x1, y2 - y1) < LEAST_DRAG) moveTo(...pointOf(event));
  else setPlace((x1 + x2) / 2, (y1 + y2) / 2, [x1, y1, x2, y2]);
};
byId("stage").onpointercancel = () => {
  dragStart = null;
  showLabel();
};

const useThisFrame = () => player.reel && setTime(currentTime());
byId("type").append(...types.map((type, n) => new Option(`${n + 1} ${type}`, type)));
byId("type").onchange = (event) => setType(event.target.value);
byId("time").onchange = (event) => setTime(event.target.valueAsNumber);
byId("accept").onclick = accept;
byId("none").onclick = markNoCrash;
byId("here").onclick = useThisFrame;
byId("add").onclick = addCrash;
byId("undo").onclick = undo;
addEventListener("labels", showLabel);
addEventListener("storage", () => undoable.splice(0)); // an undo must not wipe out another tab's edit
