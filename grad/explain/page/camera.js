// Chooses the graph's scale, and scrolls so that a step's boxes are in view.
"use strict";

const SCALES = {leastAsked: 0.05, leastOverview: 0.55, leastReadable: 0.7, usual: 0.85, mostUnasked: 1.6, most: 4};
const VIEW_MARGIN = 10,
  SCROLLBAR = 16,
  MOST_PINS = 3;

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function boundsOf(boxes) {
  const left = Math.min(...boxes.map((box) => box.x - box.width / 2)),
    top = Math.min(...boxes.map((box) => box.y));
  const width = Math.max(...boxes.map((box) => box.x + box.width / 2)) - left;
  return {left, top, width, height: Math.max(...boxes.map((box) => box.y + box.height)) - top};
}

class Camera {
  constructor(stage, canvas, svg) {
    Object.assign(this, {stage, canvas, svg, asked: null}); // asked: a scale, "whole", or null to follow the steps
    canvas.addEventListener("scroll", () => this.pin());
  }

  scaleToFit({width, height}, border) {
    return Math.min((this.stage.clientWidth - border) / width, (this.stage.clientHeight - border) / height);
  }

  chooseScale(first, all, least) {
    const whole = Math.min(this.scaleToFit(this.layout, 2), SCALES.mostUnasked);
    if (this.asked) return this.asked === "whole" ? whole : this.asked;
    if (whole >= SCALES.leastReadable) return whole;
    const usual = clamp((this.stage.clientWidth - SCROLLBAR) / this.layout.width, SCALES.usual, 1);
    const [forFirst, forAll] = [first, all].map((bounds) => this.scaleToFit(bounds, SCROLLBAR + 2 * VIEW_MARGIN));
    return clamp(forAll >= least ? forAll : forFirst, SCALES.leastAsked, usual);
  }

  setScale(scale) {
    this.scale = scale;
    Object.assign(this.svg.style, {width: `${this.layout.width * scale}px`, height: `${this.layout.height * scale}px`});
  }

  // Shows all these boxes if they fit, and otherwise the first, with pins for the others. An overview needs
  // none, since the caption lists its boxes.
  follow(layout, boxes, isOverview) {
    Object.assign(this, {layout, boxes, isOverview});
    const {canvas} = this,
      first = boundsOf(boxes.slice(0, 1)),
      all = boundsOf(boxes);
    this.setScale(this.chooseScale(first, all, isOverview ? SCALES.leastOverview : SCALES.leastReadable));
    const fits = all.width * this.scale <= canvas.clientWidth && all.height * this.scale <= canvas.clientHeight;
    const shown = fits ? all : first;
    const scrolled = (now, start, size, room) => {
      const margin = Math.min(fits ? 4 * VIEW_MARGIN : Infinity, (room - size * this.scale) / 2);
      return clamp(now, (start + size) * this.scale + margin - room, start * this.scale - margin);
    };
    canvas.scrollLeft = scrolled(canvas.scrollLeft, shown.left, shown.width, canvas.clientWidth);
    canvas.scrollTop = scrolled(canvas.scrollTop, shown.top, shown.height, canvas.clientHeight);
    this.pin();
  }

  pin() {
    const view = this.canvas.getBoundingClientRect(),
      pins = {above: [], below: []};
    for (const box of this.isOverview ? [] : this.boxes) {
      const {left, right, top, bottom} = box.frame.getBoundingClientRect();
      const beyond = {
        "↑": view.top - top,
        "↓": bottom - view.top - this.canvas.clientHeight,
        "←": view.left - left,
        "→": right - view.left - this.canvas.clientWidth,
      };
      const arrow = Object.keys(beyond).find((side) => beyond[side] > 2);
      if (!arrow || pins.above.length + pins.below.length === MOST_PINS) continue;
      const pin = Object.assign(document.createElement("p"), {textContent: `${arrow} ${box.summary}`});
      pins[top + bottom < view.top + view.bottom ? "above" : "below"].push(pin);
    }
    const [above, below] = ["above", "below"].map((id) => document.getElementById(id));
    above.replaceChildren(...pins.above);
    below.replaceChildren(...pins.below);
    const first = this.boxes[0].frame.getBoundingClientRect(); // which they must not cover
    if (first.bottom > view.top && first.top < above.getBoundingClientRect().bottom) below.prepend(...pins.above);
    else if (first.top < view.bottom && first.bottom > below.getBoundingClientRect().top) above.append(...pins.below);
  }

  // The point of the graph that is at (x, y) in the window stays there. By default that is the step's first box.
  zoom(factor, x, y) {
    const view = this.canvas.getBoundingClientRect(),
      first = this.boxes[0].frame.getBoundingClientRect();
    x ??= clamp(first.left + first.width / 2, view.left, view.right);
    y ??= clamp(first.top + first.height / 2, view.top, view.bottom);
    const before = this.svg.getBoundingClientRect(),
      scale = clamp(this.scale * factor, Math.min(SCALES.leastAsked, this.scale), SCALES.most),
      ratio = scale / this.scale;
    this.setScale((this.asked = scale));
    const after = this.svg.getBoundingClientRect();
    this.canvas.scrollBy(after.left + (x - before.left) * ratio - x, after.top + (y - before.top) * ratio - y);
    this.pin();
  }
}
