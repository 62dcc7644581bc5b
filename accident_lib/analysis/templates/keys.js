// The player's keys. Each is given whether Shift is held.
const KEYS = {
  " ": togglePlaying,
  arrowleft: (shift) => (shift ? stepSeconds(-1) : step(-1)),
  arrowright: (shift) => (shift ? stepSeconds(1) : step(1)),
  "[": () => jumpToNextMoment(-1),
  "]": () => jumpToNextMoment(1),
  p: () => openNeighbour(-1),
  n: () => openNeighbour(1),
  h: toggleMarks,
  a: accept,
  x: markNoCrash,
  t: useThisFrame,
  z: undo,
  i: (shift) => nudge(0, -1, shift),
  j: (shift) => nudge(-1, 0, shift),
  k: (shift) => nudge(0, 1, shift),
  l: (shift) => nudge(1, 0, shift),
  ...Object.fromEntries(types.map((type, n) => [n + 1, () => setType(type)])),
};

addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  const isBrowsers = event.metaKey || event.ctrlKey !== event.altKey; // both at once are AltGr, which some need for [
  const isControls = event.target.matches(event.key === " " ? "button, summary, select, #time" : "select, #time");
  if (!player.card || !action || isBrowsers || isControls) return;
  event.preventDefault();
  action(event.shiftKey);
});
