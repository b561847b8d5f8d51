// Turns the story into steps, lists them beside the graph, and moves between them.
"use strict";

const SMALLEST_SCALE = 0.7,
  LARGEST_SCALE = 1.6;

const byId = (id) => document.getElementById(id);
const story = JSON.parse(byId("story").textContent);
const {entries, edges, contributions} = story;
const variables = entries.filter((entry) => entry.kind === "variable");
const graph = new Graph(byId("graph"), story);

// ---- The steps. Each has rows of the tape, {text, numbers, note}, and a remark for the caption. ----

function forwardRow(entry) {
  if (entry.kind === "fold") return {text: `${entry.name}:`, numbers: ` ${entry.formula}`};
  const text = entry.formula ? `${entry.name} = ${entry.formula}` : entry.name;
  return {text, numbers: ` = ${entry.value}`, note: entry.note, warning: true};
}

function forwardSteps() {
  const inputs = entries.filter((entry) => !entry.formula).map(forwardRow);
  if (!inputs.length) inputs.push({text: "only plain numbers", numbers: ""});
  const steps = [
    {
      section: "Inputs",
      recorded: 0,
      rows: inputs,
      equation: "The inputs",
      remark: "Each operation will run at once, and be written on the tape.",
    },
  ];
  entries.forEach((entry, index) => {
    const remark =
      index + 1 < entries.length
        ? "The value is computed, and the operation goes on the tape."
        : "The forward pass is complete. Press → to run the tape backwards.";
    if (entry.formula)
      steps.push({section: "Forward", recorded: index + 1, entry: index, rows: [forwardRow(entry)], remark});
  });
  return steps;
}

function contributionStep(contribution, index) {
  const {from, to} = edges[contribution.edge],
    {target, formula, factors, share, total} = contribution;
  const fromFold = entries[to].kind === "fold",
    foldNote = fromFold && story.foldNote;
  const sum = total && `${target} is now ${total}`;
  const note = [contribution.note, edges[contributions[index + 1]?.edge]?.to !== to && foldNote]
    .filter(Boolean)
    .join("\n");
  const numbers = [factors, share]
    .filter(Boolean)
    .map((text) => ` = ${text}`)
    .join("");
  const why =
    total && !fromFold
      ? `${entries[from].name} is used more than once, so its shares add up: ${sum}.`
      : (sum ?? `The chain rule passes a share from ${entries[to].name} back to ${entries[from].name}.`);
  return {
    passed: index + 1,
    entry: from,
    source: to,
    contribution,
    rows: [{text: `${target} += ${formula}`, numbers, sum, note, warning: contribution.warns || foldNote}],
    remark: note ? [note, sum].filter(Boolean).join("\n") : why,
  };
}

function reverseSteps() {
  const y = entries.at(-1),
    common = {section: "Reverse", reversing: true, recorded: entries.length};
  if (!y.adjoint) return [{...common, rows: [{text: story.seedNote, numbers: ""}], remark: ""}];
  const rows = variables.map((entry) => ({text: entry.adjointName, numbers: ` = ${entry.adjoint ?? 0}`}));
  if (story.unlistedVariables) rows.push({text: `and ${story.unlistedVariables} more variables`, numbers: ""});
  const gradient = rows.map((row) => row.text + row.numbers).join(",  ");
  return [
    {
      entry: entries.length - 1,
      rows: [{text: y.adjointName, numbers: ` = ${y.adjoint}`}],
      remark: `The sweep starts at the result: ${story.seedNote}.`,
    },
    ...contributions.map(contributionStep),
    {
      section: "Gradient",
      passed: contributions.length,
      rows,
      equation: gradient.length < 90 ? gradient : "The gradient",
      remark: "One sweep has given the derivative with respect to every variable.",
    },
  ].map((step) => ({...common, ...step}));
}

const steps = [...forwardSteps(), ...reverseSteps()].map((step) => ({passed: 0, reversing: false, ...step}));
const turningPoint = steps.findIndex((step) => step.reversing);
let current = turningPoint - 1;

// ---- Drawing ----

function addElement(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), {className, textContent: text}));
}

function listSteps() {
  steps.forEach((step, index) => {
    if (step.section !== steps[index - 1]?.section) addElement(byId("tape"), "h2", "", step.section);
    step.elements = step.rows.map((row) => {
      const element = addElement(byId("tape"), "div", step.reversing ? "row reverse" : "row", row.text);
      addElement(element, "span", "numbers", row.numbers);
      if (row.sum) addElement(element, "span", "note", row.sum);
      if (row.note) addElement(element, "span", row.warning ? "note warning" : "note", row.note);
      element.addEventListener("click", () => go(index));
      return element;
    });
  });
}

function showCaption(step) {
  byId("equation").textContent = step.equation ?? step.rows[0].text + step.rows[0].numbers;
  byId("remark").textContent = step.remark;
}

// Sizes the caption for the longest step, and the graph for the room that is left.
function resize() {
  const caption = byId("caption"),
    canvas = byId("canvas"),
    {width, height} = graph.layout;
  const lengthOf = (step) => (step.rows[0].text + step.rows[0].numbers).length * 2 + step.remark.length;
  const longest = [...steps].sort((a, b) => lengthOf(b) - lengthOf(a)).slice(0, 20);
  caption.style.minHeight = "";
  caption.style.minHeight = `${Math.max(...longest.map((step) => (showCaption(step), caption.offsetHeight)))}px`;
  const fitting = Math.min((canvas.offsetWidth - 2) / width, (canvas.offsetHeight - 2) / height, LARGEST_SCALE);
  const readable = Math.max(SMALLEST_SCALE, Math.min(1, (canvas.offsetWidth - 20) / width));
  const scale = byId("fit").ariaPressed === "true" || fitting >= SMALLEST_SCALE ? fitting : readable;
  byId("fit").hidden = fitting >= SMALLEST_SCALE;
  Object.assign(byId("graph").style, {width: `${width * scale}px`, height: `${height * scale}px`});
  go(current);
}

function go(index) {
  current = Math.max(0, Math.min(steps.length - 1, index));
  const step = steps[current];
  document.body.classList.toggle("reversing", step.reversing);
  showCaption(step);
  graph.show(step);
  steps.forEach((other, i) => {
    for (const {classList} of other.elements) {
      classList.toggle("ahead", i > current);
      classList.toggle("active", i === current);
      classList.toggle("source", !other.reversing && step.source !== undefined && other.entry === step.source);
    }
  });
  byId("slider").value = current;
  byId("position").textContent = step.reversing
    ? `Reverse ${current - turningPoint + 1} of ${steps.length - turningPoint}`
    : `Forward ${current} of ${turningPoint - 1}`;
  byId("first").ariaDisabled = byId("back").ariaDisabled = current === 0;
  byId("last").ariaDisabled = byId("next").ariaDisabled = current === steps.length - 1;
  step.elements.at(-1).scrollIntoView({block: "nearest"});
  for (const lit of [step.source, step.entry])
    graph.boxes[lit]?.element.scrollIntoView({block: "nearest", inline: "nearest"});
}

// ---- Controls ----

const ACTIONS = {
  first: () => go(0),
  back: () => go(current - 1),
  next: () => go(current + 1),
  last: () => go(steps.length - 1),
  fit: () => {
    byId("fit").ariaPressed = byId("fit").ariaPressed !== "true";
    resize();
  },
};
// A presenter's clicker sends Page Up and Page Down.
const KEYS = {
  Home: "first",
  ArrowLeft: "back",
  ArrowUp: "back",
  PageUp: "back",
  ArrowRight: "next",
  ArrowDown: "next",
  PageDown: "next",
  End: "last",
  f: "fit",
};

for (const [id, action] of Object.entries(ACTIONS)) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  ACTIONS[KEYS[event.key]]();
});
byId("slider").max = steps.length - 1;
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));
graph.boxes.forEach((box, index) => {
  // A click goes to the step that completes this box's adjoint, or else its value.
  box.element.addEventListener("click", () => go(steps.findLastIndex((step) => step.entry === index)));
});
window.addEventListener("resize", resize);
listSteps();
resize();
