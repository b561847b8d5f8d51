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

// Breaks after a comma or a colon.
function wrap(text) {
  const lines = [""];
  for (const piece of text.split(/(?<=[,:])(?= )/)) {
    if (lines.at(-1) && (lines.at(-1) + piece).length > LONGEST_LINE) lines.push(" ");
    lines[lines.length - 1] += piece;
  }
  return lines;
}

// An adjoint has its value's shape, so the box need not repeat it.
const withoutShape = (summary) => summary.replace(/^.*: /, "");
const briefly = (summary) => withoutShape(summary).replace(/, from .*/, "");
const totalAfter = (contribution) => contribution.total ?? contribution.share;

// The lines under a box's rule once `arrived` of its contributions have: each share, then their sum.
function adjointLines(entry, incoming, arrived, seeded, isAsked) {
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
  const total = isAsked ? "?" : complete ? entry.adjoint : arrived ? totalAfter(incoming[arrived - 1]) : "0";
  const style = complete || arrived ? "adjoint" : "adjoint waiting";
  const sum = wrap(`${entry.adjointName} = ${withoutShape(total)}`);
  return [...lines, ...sum.map((text) => ({text, style}))];
}

const undefinedLines = (entry) => [{text: `${entry.adjointName} = undefined`, style: "adjoint"}];

function valueLines(entry, isKnown = true) {
  const lines = (text, style) => wrap(text).map((line) => ({text: line, style}));
  if (entry.kind === "fold") return [...lines(entry.name, "title"), {text: entry.formula, style: "value"}];
  if (!entry.formula && entry.name.length + entry.value.length < 20)
    return lines(`${entry.name} = ${entry.value}`, "title");
  const title = entry.formula ? `${entry.name} = ${entry.formula}` : entry.name;
  return [...lines(title, "title"), ...lines(`= ${isKnown ? entry.value : "?"}`, "value")];
}

function textMeasurer(svg) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `600 14px ${getComputedStyle(svg).getPropertyValue("--mono")}`;
  const digit = pen.measureText("0").width;
  return (text) => (/^[ -~]*$/.test(text) ? text.length * digit : pen.measureText(text).width);
}

// Stories with the same structure differ only in their texts, and share one layout.
const structureOf = (story) =>
  (story.structure ??= JSON.stringify([
    story.entries.map((entry) => [entry.kind, Boolean(entry.adjoint)]),
    story.edges,
    story.contributions.map((each) => each.edge),
  ]));

// A box is as large as it will ever need to be, so that nothing moves between steps or as the slider does.
function planBox(stories, index, widthOf) {
  const {edges, contributions} = stories[0];
  const incoming = contributions.flatMap((each, i) => (edges[each.edge].from === index ? [i] : []));
  let widest = 40,
    valueRows = 0,
    adjointRows = 0;
  const measure = (lines) => {
    for (const line of lines) widest = Math.max(widest, widthOf(line.text));
    return lines.length;
  };
  for (const story of stories) {
    const entry = story.entries[index],
      shares = incoming.map((i) => story.contributions[i]);
    valueRows = Math.max(valueRows, measure(valueLines(entry)));
    if (story.problem && entry.kind === "variable") measure(undefinedLines(entry));
    for (let arrived = 0; entry.adjoint && arrived <= shares.length; arrived++) {
      adjointRows = Math.max(adjointRows, measure(adjointLines(entry, shares, arrived, true)));
    }
  }
  return {
    kind: stories[0].entries[index].kind,
    incoming,
    rule: adjointRows && valueRows * LINE + RULE_GAP + 2,
    width: widest + 2 * PADDING + 2,
    height: (valueRows + adjointRows) * LINE + (adjointRows && RULE_GAP) + PADDING + 3,
  };
}

function drawLines(parent, lines, top) {
  lines.forEach((line, i) => {
    svgElement(parent, "text", {x: PADDING, y: top + (i + 1) * LINE, class: line.style}).textContent = line.text;
  });
}

function drawBox(svg, box) {
  box.element = svgElement(svg, "g", {
    class: `box ${box.kind}`,
    transform: `translate(${box.x - box.width / 2},${box.y})`,
  });
  box.frame = svgElement(box.element, "rect", {width: box.width, height: box.height, rx: 7});
  if (box.rule) svgElement(box.element, "line", {x1: 0, x2: box.width, y1: box.rule, y2: box.rule});
  box.texts = svgElement(box.element, "g");
}

function fillBox(box, values, adjoints) {
  const content = JSON.stringify([values, adjoints]);
  if (content === box.content) return;
  box.content = content;
  box.texts.replaceChildren();
  drawLines(box.texts, values, 1);
  drawLines(box.texts, adjoints, box.rule - 1);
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
  constructor(svg, stories, onClick) {
    const [story] = stories;
    this.structure = structureOf(story);
    this.widthOf = textMeasurer(svg);
    this.boxes = story.entries.map((_, index) => planBox(stories, index, this.widthOf));
    this.layout = layOut(this.boxes, story.edges);
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${this.layout.width} ${this.layout.height}`);
    this.edges = this.layout.paths.map((path) => drawEdge(svg, path));
    this.boxes.forEach((box, index) => {
      drawBox(svg, box);
      box.element.addEventListener("click", () => onClick(index));
    });
    this.slope = svgElement(svg, "g", {id: "slope"});
  }

  showBox(story, step, index, isAsking) {
    const box = this.boxes[index],
      entry = story.entries[index],
      isAsked = isAsking && index === step.entry;
    const isAhead = index >= step.recorded && Boolean(entry.formula),
      isKnown = !isAhead && !(isAsked && !step.reversing);
    const passed = isAsking && step.contribution ? step.passed - 1 : step.passed;
    const shares = box.incoming.map((i) => story.contributions[i]),
      arrived = box.incoming.filter((i) => i < passed).length;
    const seeded = step.reversing && (shares.length > 0 || index >= (step.source ?? step.entry ?? 0));
    let adjoints = entry.adjoint && step.reversing ? adjointLines(entry, shares, arrived, seeded, isAsked) : [];
    if (adjoints.length && step.heading && story.problem && box.kind === "variable") adjoints = undefinedLines(entry);
    fillBox(box, valueLines(entry, isKnown), adjoints);
    const [active, source] = [index === step.entry, index === step.source];
    const lit = {ahead: isAhead, warns: entry.warns && isKnown, active, source};
    for (const [name, isOn] of Object.entries(lit)) box.element.classList.toggle(name, isOn);
    const sum = adjoints.filter((line) => line.style.startsWith("adjoint")).map((line) => line.text.trim());
    const value = entry.value ? ` = ${isKnown ? briefly(entry.value) : "?"}` : "";
    box.summary = entry.name + value + (sum.length ? `, ${sum.join(" ").replace(/, from .*/, "")}` : "");
  }

  // step: {recorded, passed} count the entries and contributions so far; the rest say what is lit. While asking, the
  // step's own numbers are left out.
  show(story, step, isAsking) {
    const passedEdges = new Set(story.contributions.slice(0, step.passed).map((contribution) => contribution.edge));
    this.boxes.forEach((_, index) => this.showBox(story, step, index, isAsking));
    this.edges.forEach((element, index) => {
      const {to} = story.edges[index];
      element.classList.toggle("ahead", to >= step.recorded);
      element.classList.toggle("passed", passedEdges.has(index));
      element.classList.toggle("active", step.reversing ? index === step.contribution?.edge : to === step.entry);
    });
    this.showSlope(isAsking ? null : step.contribution);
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
