// Buttons, keys and gestures, and the address, which holds the reader's place across a reload.
"use strict";

const ZOOM_STEP = 1.25,
  LEAST_DRAG = 5,
  REST_MILLISECONDS = 200;

function change(action) {
  action();
  show();
  follow();
}

function zoom(factor, x, y) {
  camera.zoom(factor, x, y);
  byId("fit").ariaPressed = false;
}

const ACTIONS = {
  first: () => go(0),
  back: () => go(current - 1, true),
  next: () => (isAsking() ? go(current, true) : go(current + 1, current === steps.length - 1)),
  last: () => go(steps.length - 1),
  hide: () => change(() => ([isHiding, isRevealed] = [!isHiding, false])),
  smaller: () => zoom(1 / ZOOM_STEP),
  larger: () => zoom(ZOOM_STEP),
  fit: () => change(() => (camera.asked = camera.asked === "whole" ? null : "whole")),
  list: () => {
    byId("list").ariaPressed = document.body.classList.toggle("listing");
    follow();
  },
};
for (const [id, action] of Object.entries(ACTIONS)) byId(id).addEventListener("click", action);
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));
byId("x").addEventListener("input", (event) => moveTo(Number(event.target.value)));

// ---- Keys ----

// A presenter's clicker sends Page Up and Page Down.
const KEYS = {
  Home: ACTIONS.first,
  ArrowLeft: ACTIONS.back,
  ArrowUp: ACTIONS.back,
  PageUp: ACTIONS.back,
  ArrowRight: ACTIONS.next,
  ArrowDown: ACTIONS.next,
  PageDown: ACTIONS.next,
  " ": ACTIONS.next,
  End: ACTIONS.last,
  h: ACTIONS.hide,
  f: ACTIONS.fit,
  "-": ACTIONS.smaller,
  "+": ACTIONS.larger,
  "=": ACTIONS.larger,
  "[": () => moveTo(position - 1),
  "]": () => moveTo(position + 1),
};

function belongsToControl({key, target}) {
  if (target.id === "x") return ["ArrowLeft", "ArrowRight", "Home", "End"].includes(key);
  return key === " " && target.tagName === "BUTTON";
}

document.addEventListener("keydown", (event) => {
  const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  const isShortcut = (event.altKey || event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (!action || isShortcut || belongsToControl(event)) return;
  event.preventDefault();
  action();
});

// ---- Gestures ----

function listenForGestures(canvas) {
  let dragged = 0,
    spread = 0;
  const cancellable = {passive: false};
  const spreadOf = ([a, b]) => (b ? Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) : 0);
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a pinch on a touchpad comes with Ctrl too
    event.preventDefault();
    zoom(clamp(Math.exp(-event.deltaY / 100), 1 / ZOOM_STEP, ZOOM_STEP), event.clientX, event.clientY);
  };
  const onTouchMove = (event) => {
    const [a, b] = event.touches,
      now = spreadOf(event.touches);
    if (!now || !spread) return;
    if (event.cancelable) event.preventDefault();
    zoom(now / spread, (a.clientX + b.clientX) / 2, (a.clientY + b.clientY) / 2);
    spread = now;
  };
  canvas.addEventListener("wheel", onWheel, cancellable);
  canvas.addEventListener("touchstart", (event) => (spread = spreadOf(event.touches)), {passive: true});
  canvas.addEventListener("touchmove", onTouchMove, cancellable);
  canvas.addEventListener("pointerdown", () => (dragged = 0));
  byId("graph").addEventListener("pointermove", ({pointerType, buttons, movementX, movementY}) => {
    if (pointerType !== "mouse" || buttons !== 1) return;
    dragged += Math.hypot(movementX, movementY);
    canvas.scrollBy(-movementX, -movementY);
  });
  canvas.addEventListener("click", (event) => dragged > LEAST_DRAG && event.stopPropagation(), {capture: true});
}
listenForGestures(byId("canvas"));

for (const type of ["pointerdown", "pointermove"]) {
  byId("curve").addEventListener(type, (event) => event.buttons === 1 && moveTo(curve.positionUnder(event)));
}

// ---- The address ----

let pendingWrite;

function writeAddress() {
  clearTimeout(pendingWrite);
  const place = new URLSearchParams({step: current});
  if (curve) place.set("x", curve.tangents[position][0]);
  if (isHiding) place.set("hide", 1);
  if (location.hash !== `#${place}`) history.replaceState(null, "", `#${place}`);
}

function readAddress() {
  const place = new URLSearchParams(location.hash.slice(1)),
    x = parseFloat(place.get("x"));
  isHiding = place.has("hide");
  moveTo(curve && Number.isFinite(x) ? curve.nearestPosition(x) : page.opensAt);
  go(parseInt(place.get("step")) || 0);
}

// Browsers limit how often the address may change, so it waits for the end of a gesture.
for (const type of ["keydown", "input", "pointerup", "keyup", "change", "click"]) {
  document.addEventListener(type, (event) => {
    if (event.isTrusted && ["keyup", "change", "click"].includes(type)) return writeAddress();
    clearTimeout(pendingWrite);
    pendingWrite = setTimeout(writeAddress, REST_MILLISECONDS);
  });
}
window.addEventListener("hashchange", readAddress);

// ---- Opening ----

Object.assign(byId("hint"), {textContent: page.hint ?? "", hidden: !page.hint});
byId("plot").hidden = byId("list").hidden = !curve;
byId("x").max = page.stories.length - 1;
document.body.classList.toggle("has-curve", Boolean(curve));
curve?.draw();
readAddress();
new ResizeObserver(follow).observe(byId("stage"));
if (curve) new ResizeObserver(() => (curve.draw(), show())).observe(byId("plot"));
