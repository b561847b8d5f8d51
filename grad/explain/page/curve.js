// Draws the function's curve, and the tangent whose point and slope the engine found.
"use strict";

const PLOT_MARGIN = {left: 48, right: 8, top: 6, bottom: 18},
  FAR_OUTSIDE = 1e5;

// "1.5 nan" gives [1.5, NaN].
const readNumbers = (text) => text.replaceAll(",", ".").replaceAll("inf", "Infinity").split(" ").map(Number);
const sixDigits = (value) =>
  Number.isFinite(value)
    ? Number(value.toPrecision(6))[Math.abs(value) >= 1e6 ? "toExponential" : "toString"]()
    : "undefined";

// Multiples of 1, 2 or 5 times a power of ten.
function roundTicks(low, high, most) {
  const least = high / most - low / most,
    power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((digit) => digit * power >= least);
  return Array.from({length: most + 1}, (_, i) => (Math.ceil(low / step) + i) * step).filter((tick) => tick <= high);
}

class Curve {
  constructor(svg, {points, tangents, scale}) {
    Object.assign(this, {svg, points: points.map(readNumbers), tangents: tangents.map(readNumbers)});
    [this.low, this.high] = readNumbers(scale);
    if (this.low === this.high) [this.low, this.high] = [-1, 1];
    [this.from, this.to] = [this.points[0][0], this.points.at(-1)[0]];
  }

  across(x) {
    return ((x - this.from) / (this.to - this.from)) * this.width;
  }

  down(y) {
    const part = (this.high / 2 - y / 2) / (this.high / 2 - this.low / 2);
    return clamp(part * this.height, -FAR_OUTSIDE, FAR_OUTSIDE);
  }

  drawGrid(frame) {
    const label = (tick, x, y, anchor) =>
      (svgElement(frame, "text", {x, y, "text-anchor": anchor}).textContent = sixDigits(tick).replace("e+", "e"));
    for (const x of roundTicks(this.from, this.to, Math.max(2, Math.floor(this.width / 44)))) {
      svgElement(frame, "path", {d: `M${this.across(x)},0v${this.height}`, class: x ? "" : "axis"});
      label(x, this.across(x), this.height + 14, this.across(x) > this.width - 20 ? "end" : "middle");
    }
    for (const y of roundTicks(this.low, this.high, Math.max(3, Math.floor(this.height / 26)))) {
      svgElement(frame, "path", {d: `M0,${this.down(y)}h${this.width}`, class: y ? "" : "axis"});
      label(y, -5, this.down(y) + 4, "end");
    }
  }

  draw() {
    const {left, right, top, bottom} = PLOT_MARGIN;
    this.width = Math.max(1, this.svg.clientWidth - left - right);
    this.height = Math.max(1, this.svg.clientHeight - top - bottom);
    this.svg.replaceChildren();
    const frame = svgElement(this.svg, "g", {transform: `translate(${left},${top})`});
    this.drawGrid(frame);
    const inside = svgElement(frame, "svg", {width: this.width, height: this.height});
    const pieces = this.points.map(([x, y], i) => {
      const place = `${this.across(x).toFixed(1)},${this.down(y).toFixed(1)}`;
      return !Number.isFinite(y) ? "" : Number.isFinite(this.points[i - 1]?.[1]) ? `L${place}` : `M${place}h0`;
    });
    this.drop = svgElement(frame, "path", {id: "drop"});
    svgElement(inside, "path", {id: "line", d: pieces.join("")});
    this.tangent = svgElement(inside, "path", {id: "tangent"});
    this.dot = svgElement(frame, "path", {id: "dot"});
  }

  show(position, withTangent) {
    const [x, y, slope] = this.tangents[position],
      [left, top] = [this.across(x), this.down(y)];
    const isInside = top >= 0 && top <= this.height;
    const rise = ((slope * (this.to - this.from)) / (this.high - this.low)) * this.height,
      angle = Math.atan2(-rise, this.width),
      reach = this.width + this.height;
    const [dx, dy] = [reach * Math.cos(angle), reach * Math.sin(angle)];
    const hasTangent = withTangent && isInside && !Number.isNaN(angle);
    this.drop.setAttribute("d", `M${left},0v${this.height}`);
    this.dot.setAttribute("d", isInside ? `M${left},${top}h0` : "");
    this.tangent.setAttribute("d", hasTangent ? `M${left - dx},${top - dy}L${left + dx},${top + dy}` : "");
  }

  nearestPosition(x) {
    const distances = this.tangents.map(([own]) => Math.abs(own - x));
    return distances.indexOf(Math.min(...distances));
  }

  positionUnder(pointer) {
    const part = (pointer.clientX - this.svg.getBoundingClientRect().left - PLOT_MARGIN.left) / this.width;
    return this.nearestPosition(this.from + part * (this.to - this.from));
  }
}
