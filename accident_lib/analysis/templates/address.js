// The address holds the search, the order, the filters, the open card and its time. The page follows the address.
const fields = [...byId("controls").elements];
const defaultOf = (field) => field.options?.[0].value ?? "";
const address = () => new URLSearchParams(location.hash.slice(1));
let listed = null; // the fields' values that the cards were drawn for
let timeToRemember = 0; // a timer

// An empty value is left out. Without `isNewStep`, Back skips the change.
function writeAddress(changes, isNewStep) {
  clearTimeout(timeToRemember);
  const entries = Object.entries({ ...Object.fromEntries(address()), ...changes }).filter(([, value]) => value !== "");
  history[isNewStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(entries)}`);
}

// After a rest, as browsers limit how often the address may change.
function rememberTime() {
  clearTimeout(timeToRemember);
  timeToRemember = setTimeout(() => player.reel && writeAddress({ t: currentTime() }, false), 200);
}

function followAddress() {
  const wanted = address();
  const unknown = [];
  for (const field of fields) {
    field.value = wanted.get(field.name) ?? defaultOf(field);
    if (field.selectedIndex === -1) {
      unknown.push(wanted.get(field.name));
      field.value = defaultOf(field);
    }
  }
  const values = JSON.stringify(fields.map((field) => field.value));
  if (values !== listed) refresh();
  listed = values;
  const card = cards.find((each) => each.id === wanted.get("card") && each.clip.digest);
  if (wanted.has("card") && !card) unknown.push(wanted.get("card"));
  byId("unknown").hidden = !unknown.length;
  byId("unknown").textContent = `The address asks for what this report does not have: ${unknown.join(", ")}.`;
  const time = Number.parseFloat(wanted.get("t"));
  undoable.splice(0);
  if (card) showInPlayer(card, Number.isFinite(time) ? time : null);
  else if (player.card) leavePlayer();
}

function go(changes, isNewStep = true) {
  writeAddress(changes, isNewStep);
  followAddress();
}

function leavePlayer() {
  const { card } = player;
  unloadPlayer();
  byId("player").close();
  [...byId("cards").children].find((article) => article.card === card)?.querySelector(".open").focus();
}

function openCard(card, time = "") {
  if (card.clip.digest) go({ card: card.id, t: time }, !player.card);
}

function openNeighbour(direction) {
  const playable = chosen.filter((card) => card.clip.digest);
  const next = playable[playable.indexOf(player.card) + direction];
  if (next) openCard(next);
  else say(`This is the ${direction > 0 ? "last" : "first"} card.`);
}

const closeCard = () => go({ card: "", t: "" });
byId("controls").oninput = ({ target }) => {
  const isTypingOn = target.type === "search" && address().has(target.name);
  go({ [target.name]: target.value === defaultOf(target) ? "" : target.value }, !isTypingOn);
};
byId("controls").onsubmit = (event) => event.preventDefault();
byId("clear").onclick = () => {
  go(Object.fromEntries(fields.filter((field) => field.name !== "sort").map((field) => [field.name, ""])));
  byId("search").focus();
};
byId("previous").onclick = () => openNeighbour(-1);
byId("next").onclick = () => openNeighbour(1);
byId("close").onclick = closeCard;
byId("player").oncancel = (event) => {
  event.preventDefault();
  closeCard();
};
byId("player").onclose = () => player.card && !byId("player").open && closeCard(); // a browser may skip "cancel"
addEventListener("popstate", followAddress);
followAddress();
nearEnd.observe(byId("more"));
