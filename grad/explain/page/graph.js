// Draws the story's graph, and shows it as it stands after some number of contributions.
"use strict";

const LINE = 19,
  PADDING = 9,
  RULE_GAP = 7,
  LONGEST_LINE = 30,
  MOST_SHARES = 4;

function svgElement(parent, tag, attributes = {}) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// Breaks after a comma or before a word of a tensor's summary.
function wrap(text) {
  const lines = [""];
  for (const piece of text.split(text.includes(" mean ") ? /(?= in \[| but \d)/ : /(?<=,)(?= )/)) {
    if (lines.at(-1) && (lines.at(-1) + piece).length > LONGEST_LINE) lines.push(" ");
    lines[lines.length - 1] += piece;
  }
  return lines;
}

// An adjoint has its value's shape, so the box need not repeat it.
const withoutShape = (summary) => summary.replace(/^\w+\[[\d, ]*\] /, "");
const briefly = (summary) => withoutShape(summary).replace(/ in \[.*/, "");
const totalAfter = (contribution) => contribution.total ?? contribution.share;

// The lines under a box's rule once `arrived` of its contributions have: each share, then their sum.
function adjointLines(entry, incoming, arrived, seeded) {
  const lines = [];
  if (incoming.length > 1) {
    const first = incoming.length > MOST_SHARES ? Math.max(0, arrived - MOST_SHARES) : 0;
    incoming.slice(first, first + MOST_SHARES).forEach((contribution, slot) => {
      const i = first + slot,
        earlier = first && !slot;
      const share = earlier
        ? `${briefly(totalAfter(contribution))} so far`
        : briefly(contribution.share ?? "folded shares");
      const style = i >= arrived ? "share waiting" : i === arrived - 1 ? "share newest" : "share";
      const text = `${slot ? "+" : " "} ${i < arrived ? share : "?"}`;
      lines.push({text: text.replace(/^. -/, "- "), style});
    });
  }
  const complete = seeded && arrived === incoming.length;
  const total = complete ? entry.adjoint : arrived ? totalAfter(incoming[arrived - 1]) : "0";
  const style = complete || arrived ? "adjoint" : "adjoint waiting";
  const sum = wrap(`${entry.adjointName} = ${withoutShape(total)}`);
  return [...lines, ...sum.map((text) => ({text, style}))];
}

function valueLines(entry) {
  const lines = (text, style) => wrap(text).map((line) => ({text: line, style}));
  if (entry.kind === "fold") return [...lines(entry.name, "title"), {text: entry.formula, style: "value"}];
  if (!entry.formula && entry.name.length + entry.value.length < 20)
    return lines(`${entry.name} = ${entry.value}`, "title");
  const title = entry.formula ? `${entry.name} = ${entry.formula}` : entry.name;
  return [...lines(title, "title"), ...lines(`= ${entry.value}`, "value")];
}

function textMeasurer(svg) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `600 14px ${getComputedStyle(svg).getPropertyValue("--mono")}`;
  return (text) => pen.measureText(text).width;
}

// A box is as large as it will ever need to be, so that nothing moves between steps.
function planBox(story, entry, index, widthOf) {
  const incoming = story.contributions.filter((each) => story.edges[each.edge].from === index);
  const fixed = valueLines(entry);
  const states = entry.adjoint
    ? Array.from({length: incoming.length + 1}, (_, n) => adjointLines(entry, incoming, n, true))
    : [];
  const widest = [...fixed, ...states.flat()].reduce((most, line) => Math.max(most, widthOf(line.text)), 40);
  const adjointHeight = states.reduce((most, lines) => Math.max(most, lines.length * LINE + RULE_GAP), 0);
  return {
    entry,
    incoming,
    fixed,
    width: widest + 2 * PADDING + 2,
    height: fixed.length * LINE + adjointHeight + PADDING + 3,
  };
}

function drawLines(parent, lines, top) {
  lines.forEach((line, i) => {
    svgElement(parent, "text", {x: PADDING, y: top + (i + 1) * LINE, class: line.style}).textContent = line.text;
  });
}

function drawBox(svg, box) {
  box.element = svgElement(svg, "g", {
    class: `box ${box.entry.kind}`,
    transform: `translate(${box.x - box.width / 2},${box.y})`,
  });
  svgElement(box.element, "rect", {width: box.width, height: box.height, rx: 7});
  drawLines(box.element, box.fixed, 1);
  const rule = box.fixed.length * LINE + RULE_GAP + 2;
  if (box.entry.adjoint) svgElement(box.element, "line", {x1: 0, x2: box.width, y1: rule, y2: rule});
  box.adjointElement = svgElement(box.element, "g", {transform: `translate(0,${rule - 1})`});
}

function drawEdge(svg, {path, start, end}) {
  const element = svgElement(svg, "g", {class: "edge"});
  const arrow = ({x, y}, length) => `${x},${y} ${x - 5},${y + length} ${x + 5},${y + length}`;
  svgElement(element, "path", {d: path});
  svgElement(element, "polygon", {class: "down", points: arrow(end, -9)});
  svgElement(element, "polygon", {class: "up", points: arrow(start, 9)});
  return element;
}

class Graph {
  constructor(svg, story) {
    this.story = story;
    this.widthOf = textMeasurer(svg);
    this.boxes = story.entries.map((entry, index) => planBox(story, entry, index, this.widthOf));
    this.layout = layOut(this.boxes, story.edges);
    svg.setAttribute("viewBox", `0 0 ${this.layout.width} ${this.layout.height}`);
    this.edges = this.layout.paths.map((path) => drawEdge(svg, path));
    this.boxes.forEach((box) => drawBox(svg, box));
    this.slope = svgElement(svg, "g", {id: "slope"});
  }

  // step: {recorded, passed} count the entries and contributions so far; the rest say what is lit.
  show(step) {
    const done = new Set(this.story.contributions.slice(0, step.passed));
    const passedEdges = new Set([...done].map((contribution) => contribution.edge));
    const isAhead = (index) => index >= step.recorded && Boolean(this.story.entries[index].formula);
    this.boxes.forEach((box, index) => {
      box.element.classList.toggle("ahead", isAhead(index));
      box.element.classList.toggle("active", index === step.entry);
      box.element.classList.toggle("source", index === step.source);
      box.adjointElement.replaceChildren();
      const arrived = box.incoming.filter((contribution) => done.has(contribution)).length;
      const seeded = step.reversing && (box.incoming.length > 0 || index >= (step.source ?? step.entry ?? 0));
      if (box.entry.adjoint) drawLines(box.adjointElement, adjointLines(box.entry, box.incoming, arrived, seeded), 0);
    });
    this.edges.forEach((element, index) => {
      const {to} = this.story.edges[index];
      element.classList.toggle("ahead", isAhead(to));
      element.classList.toggle("passed", passedEdges.has(index));
      element.classList.toggle("active", step.reversing ? index === step.contribution?.edge : to === step.entry);
    });
    this.showSlope(step.contribution);
  }

  showSlope(contribution) {
    this.slope.replaceChildren();
    const text = `× ${contribution?.slope}`,
      width = this.widthOf(text) + 14;
    if (!contribution?.slope || text.length > LONGEST_LINE || width > this.layout.width) return;
    const {x, y} = this.layout.paths[contribution.edge].label;
    const centre = Math.min(Math.max(x, width / 2), this.layout.width - width / 2);
    svgElement(this.slope, "rect", {x: centre - width / 2, y: y - 11, width, height: 22, rx: 11});
    svgElement(this.slope, "text", {x: centre, y: y + 5}).textContent = text;
  }
}
