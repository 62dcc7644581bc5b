// The large view of one card. It plays reels, which hold every frame of the source: see reels.py.
const film = byId("film");
const player = { card: null, reels: [], reel: null, frame: 0 };
const currentTime = () => player.reel?.times[player.frame];

function say(message) {
  byId("message").textContent = message;
}

// Resolves to an empty list if the script is not there.
function loadReels(clip) {
  return new Promise((resolve) => {
    const script = make("script");
    script.onload = script.onerror = () => {
      resolve(script.reels ?? []);
      script.remove();
    };
    script.src = `${reelFolder}/${clip.reels}`;
    document.head.append(script);
  });
}

function showClock() {
  const time = currentTime();
  byId("clock").textContent = `${time.toFixed(3)} s, frame ${player.reel.first + player.frame}`;
  byId("scrub").value = time;
}

function showFrame(reel, frame) {
  film.pause();
  if (reel !== player.reel) film.src = `${reelFolder}/${reel.file}`;
  player.reel = reel;
  player.frame = clamp(frame, 0, reel.times.length - 1);
  film.currentTime = (player.frame + 0.5) / reel.rate; // its middle, as rounding at an edge shows a neighbour
  say("");
  showClock();
  rememberTime();
}

function jumpTo(time) {
  if (!player.reels.length) return;
  const outside = ({ times }) => Math.max(times[0] - time, time - times.at(-1));
  const reel = nearest(player.reels, outside);
  showFrame(reel, nearest([...reel.times.keys()], (frame) => Math.abs(reel.times[frame] - time)));
  if (outside(reel) > 0.5) say(`The report holds no frames at ${seconds(time)}. This is the nearest.`);
}

function step(frames) {
  if (!player.reel) return;
  const frame = player.frame + frames;
  const isInside = frame >= 0 && frame < player.reel.times.length;
  const next = player.reels[player.reels.indexOf(player.reel) + Math.sign(frames)];
  if (isInside || !next) return showFrame(player.reel, frame);
  showFrame(next, frames > 0 ? 0 : Infinity);
  say("Skipped a stretch that the report holds no frames of.");
}

function stepSeconds(count) {
  if (player.reel) step(count * Math.ceil(player.reel.rate));
}

function togglePlaying() {
  if (!player.reel) return;
  if (!film.paused) return step(0);
  // A pause may overtake the start. Any other failure reaches `onerror`.
  film.play().catch(() => {});
}

// The marks hide small vehicles.
function toggleMarks() {
  byId("hide").setAttribute("aria-pressed", byId("stage").classList.toggle("unmarked"));
}

// [time, name], in order of time.
function momentsOf({ clip }) {
  const own = clip.cards.map((card) => [card.answer[0], card.event ? `event ${card.event}` : "answer"]);
  const others = clip.candidates.filter(([time]) => !own.some(([taken]) => Math.abs(taken - time) < 0.001));
  return [
    ...own,
    ...others.map(([time, strength]) => [time, `candidate (${strength.toFixed(2)})`]),
    ...(clip.crashes ?? []).map((time) => [time, "truth"]),
  ].sort(([a], [b]) => a - b);
}

function jumpToNextMoment(direction) {
  if (!player.reel) return;
  const ahead = (time) => direction * (time - currentTime());
  const times = momentsOf(player.card).map(([time]) => time).filter((time) => ahead(time) > 0.75 / player.reel.rate);
  if (times.length) jumpTo(nearest(times, ahead));
}

function unloadPlayer() {
  Object.assign(player, { card: null, reels: [], reel: null, frame: 0 });
  film.removeAttribute("src");
  film.load();
}

async function showInPlayer(card, time) {
  const { clip } = card;
  unloadPlayer();
  player.card = card;
  byId("title").textContent = clip.path;
  byId("finding").textContent = findingOf(card);
  byId("clock").textContent = "";
  byId("stage").style.setProperty("--shape", clip.shape);
  byId("marks").replaceChildren(...marksOf(card));
  byId("scrub").max = lengthOf(clip);
  byId("moments").replaceChildren(...momentsOf(card).map(([moment, name]) => button([`${seconds(moment)} ${name}`], () => jumpTo(moment))));
  say("");
  showLabel();
  if (!byId("player").open) byId("player").showModal();
  byId("stage").focus();
  const reels = clip.reels ? await loadReels(clip) : [];
  if (player.card !== card) return; // the user has moved on
  player.reels = reels;
  if (reels.length) jumpTo(time ?? currentLabel().answer[0]);
  else say(clip.problem ?? MOVED);
}

onEachFrame(film, (position) => {
  if (film.paused || !player.reel) return; // a paused frame is the one that `showFrame` asked for
  player.frame = clamp(Math.round(position * player.reel.rate), 0, player.reel.times.length - 1);
  showClock();
});
film.onplay = film.onpause = film.onemptied = () => (byId("play").textContent = film.paused ? "Play" : "Pause");
film.onended = () => player.reel && showFrame(player.reel, Infinity);
film.onerror = () => say(MOVED);
byId("play").onclick = togglePlaying;
byId("hide").onclick = toggleMarks;
byId("back").onclick = () => step(-1);
byId("forward").onclick = () => step(1);
byId("scrub").oninput = (event) => jumpTo(event.target.valueAsNumber);
