// The page's data, and what all its scripts share. An answer is [time, x, y, type], and a box is [x1, y1, x2, y2].
// Text only ever enters the page as text nodes.
const byId = (id) => document.getElementById(id);
const { clips, stages, final, colours, types, reelFolder, shortClip } = JSON.parse(byId("data").textContent);
const MISS = 0.5; // a T, S or C below this counts as wrong
const MOVED = "cannot play: keep report_files beside this page";
const still = matchMedia("(prefers-reduced-motion: reduce)").matches;

for (const clip of clips) {
  for (const [number, card] of clip.cards.entries()) {
    card.clip = clip;
    card.isAnswer = number === 0;
    card.id = card.isAnswer ? clip.path : `${clip.path}@${card.event}`;
  }
}
const cards = clips.flatMap((clip) => clip.cards);

function make(tag, className = "", children = [], style = {}) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  Object.assign(node.style, style);
  return node;
}

function button(children, onclick, className = "") {
  return Object.assign(make("button", className, children), { type: "button", onclick });
}

const percent = (share) => `${100 * share}%`;
const seconds = (time) => `${time.toFixed(2)} s`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);
const colour = (stage) => ({ background: colours[stage % colours.length] });
const at = ([, x, y]) => ({ left: percent(x), top: percent(y) });
const around = ([x1, y1, x2, y2]) => ({ ...at([0, x1, y1]), width: percent(x2 - x1), height: percent(y2 - y1) });
const timesOf = (clip) => clip.stages.filter(Boolean).map(([time]) => time);

// The item with the least distance; undefined if there is none.
function nearest(items, distance) {
  return items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);
}

// Like 02:03.5, as the terminal lists events.
function clockTime(time) {
  const tenths = Math.round(10 * time);
  const hours = Math.floor(tenths / 36000);
  const minutes = String(Math.floor(tenths / 600) % 60).padStart(2, "0");
  return `${hours ? `${hours}:` : ""}${minutes}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

// Calls back with the video's own seconds for each frame that it shows. "timeupdate" alone lags by up to 0.3 s.
function onEachFrame(video, callback) {
  if (!video.requestVideoFrameCallback) {
    video.ontimeupdate = () => callback(video.currentTime);
    return;
  }
  video.requestVideoFrameCallback(function shown(_, frame) {
    callback(frame.mediaTime);
    video.requestVideoFrameCallback(shown);
  });
}
