// What the page is showing: one step of the story at one position of the slider.
"use strict";

const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("stories").textContent);
const camera = new Camera(byId("stage"), byId("canvas"), byId("graph"));
const curve = page.curve && new Curve(byId("curve"), page.curve);

let story, steps, graph;
let position = page.opensAt,
  current = 0;
// The step that the reader chose. The tape of a derivative can have more steps at one position than at another.
let chosen = {section: "Inputs", offset: 0};
let isHiding = false,
  isRevealed = false;

const isAsking = () => isHiding && !isRevealed && Boolean(steps[current].question);
const inSection = (section) => indicesOf(steps, (step) => step.section === section);

function addElement(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), {className, textContent: text}));
}

// ---- The tape ----

function listSteps() {
  const list = document.createDocumentFragment();
  steps.forEach((step, index) => {
    if (step.section !== steps[index - 1]?.section) step.title = addElement(list, "h2", "", step.section);
    for (const row of step.rows) {
      row.element = addElement(list, "div", step.reversing ? "row reverse" : "row", row.text);
      row.numbersElement = addElement(row.element, "span", "numbers");
      if (row.sum) addElement(row.element, "span", "note", row.sum);
      if (row.note) addElement(row.element, "span", row.warns ? "note warning" : "note", row.note);
      row.element.addEventListener("click", () => go(index));
    }
  });
  byId("rows").replaceChildren(list);
}

const numbersOf = (row, isUnknown) => (isUnknown && row.numbers ? " = ?" : row.numbers);

function showRows() {
  const {source} = steps[current];
  steps.forEach((step, i) => {
    const isUnknown = i > current || (i === current && isAsking());
    if (step.heading) step.title.textContent = isHiding && isUnknown ? step.section : step.heading;
    for (const row of step.rows) {
      const {classList} = row.element;
      classList.toggle("ahead", i > current);
      classList.toggle("unknown", isUnknown);
      classList.toggle("active", i === current);
      classList.toggle("source", !step.reversing && source !== undefined && step.entry === source);
      row.numbersElement.textContent = numbersOf(row, isHiding && isUnknown);
    }
  });
}

// ---- The rest ----

function showCaption(step) {
  const parts = step.rows.map((row) => row.text + numbersOf(row, isAsking()));
  byId("equation").replaceChildren();
  parts.forEach((part, i) => addElement(byId("equation"), "span", "", i + 1 < parts.length ? `${part}, ` : part));
  byId("remark").textContent = isAsking() ? step.question : step.remark;
}

function showControls(step) {
  const peers = inSection(step.section),
    isLast = current === steps.length - 1;
  const count = ["Forward", "Reverse"].includes(step.section) ? ` ${current - peers[0] + 1} of ${peers.length}` : "";
  byId("position").textContent = ((!isAsking() && step.heading) || step.section) + count;
  byId("point").textContent = byId("point").title = story.point ? `at ${story.point}` : "";
  Object.assign(byId("slider"), {max: steps.length - 1, value: current, ariaValueText: byId("position").textContent});
  byId("first").ariaDisabled = byId("back").ariaDisabled = current === 0;
  byId("last").ariaDisabled = isLast;
  byId("next").ariaDisabled = isLast && !isAsking();
  byId("next").ariaLabel = isAsking() ? "Show the number" : "Next";
  byId("next").replaceChildren();
  addElement(byId("next"), "span", isAsking() ? "" : "word", isAsking() ? "Show" : "Next ");
  if (!isAsking()) byId("next").append("→");
  byId("hide").ariaChecked = isHiding;
  byId("fit").ariaPressed = camera.asked === "whole";
}

function showCurve(isValueKnown, isSlopeKnown) {
  const {along, name, slopeName} = page.curve,
    [x, y, slope] = curve.tangents[position],
    readout = byId("readout");
  readout.replaceChildren(`${along} = ${sixDigits(x)}`);
  addElement(readout, "span", "value", `  ${name} = ${isValueKnown ? sixDigits(y) : "?"}`);
  addElement(readout, "span", "slope", `  ${slopeName} = ${isSlopeKnown ? sixDigits(slope) : "?"}`);
  Object.assign(byId("x"), {value: position, ariaLabel: along, ariaValueText: sixDigits(x)});
  curve.show(position, isSlopeKnown);
}

function show() {
  const step = steps[current],
    answered = isAsking() ? current - 1 : current;
  const isValueKnown = !isHiding || answered >= inSection("Reverse")[0] - 1;
  document.body.classList.toggle("reversing", step.reversing);
  Object.assign(byId("problem"), {textContent: story.problem ?? "", hidden: !story.problem || !isValueKnown});
  showCaption(step);
  showControls(step);
  showRows();
  graph.show(story, step, isAsking());
  if (curve) showCurve(isValueKnown, !isHiding || answered >= steps.length - 2);
}

function follow() {
  const {focus, isOverview, rows} = steps[current];
  const boxes = focus.map((index) => graph.boxes[index]);
  camera.follow(graph.layout, boxes, isOverview);
  for (const row of [rows.at(-1), rows[0]]) row.element.scrollIntoView({block: "nearest"});
  if (current === 0) byId("tape").scrollTop = 0;
}

// ---- Moving ----

function go(index, revealed = false) {
  current = clamp(index, 0, steps.length - 1);
  const {section} = steps[current];
  chosen = {section, offset: current - inSection(section)[0]};
  isRevealed = revealed;
  show();
  follow();
}

function moveTo(index) {
  position = clamp(index, 0, page.stories.length - 1);
  story = page.stories[position];
  steps = stepsOf(story);
  const peers = inSection(chosen.section),
    isNewGraph = graph?.structure !== structureOf(story);
  current = peers[chosen.offset] ?? peers.at(-1) ?? 0;
  if (isNewGraph) {
    const alike = page.stories.filter((other) => structureOf(other) === structureOf(story));
    // A click goes to the step that completes a box's adjoint, or else its value.
    graph = new Graph(byId("graph"), alike, (entry) => go(steps.findLastIndex((step) => step.entry === entry)));
  }
  listSteps();
  show();
  if (isNewGraph) follow();
  camera.pin();
}
