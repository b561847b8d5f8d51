// Turns a story into steps. Each has rows of the tape, {text, numbers, note}, a remark for the caption, a question to
// ask in its place while the numbers are hidden, and `focus`, the entries to bring into view.
"use strict";

const joinLines = (...lines) => lines.filter(Boolean).join("\n");
const indicesOf = (entries, test) => entries.flatMap((entry, index) => (test(entry) ? [index] : []));

function forwardRow(entry) {
  if (entry.kind === "fold") return {text: `${entry.name}: ${entry.formula}`, numbers: ""};
  const text = entry.formula ? `${entry.name} = ${entry.formula}` : entry.name;
  return {text, numbers: ` = ${entry.value}`, note: entry.note, warns: entry.warns};
}

function inputStep({entries, lead}) {
  const focus = indicesOf(entries, (entry) => !entry.formula);
  return {
    section: "Inputs",
    recorded: 0,
    focus: focus.length ? focus : [0],
    isOverview: true,
    rows: focus.length ? focus.map((i) => forwardRow(entries[i])) : [{text: "only plain numbers", numbers: ""}],
    remark: lead ?? "These are the inputs. Press → to run the first operation.",
  };
}

function forwardStep({entries, edges}, index) {
  const entry = entries[index],
    isLast = index === entries.length - 1;
  const usual = "The value is computed, and the operation goes on the tape.";
  return {
    section: "Forward",
    recorded: index + 1,
    entry: index,
    focus: [index, ...new Set(edges.filter((edge) => edge.to === index).map((edge) => edge.from))],
    rows: [forwardRow(entry)],
    remark: joinLines(entry.note, isLast && "The forward pass is complete. Next, the tape runs backwards.") || usual,
    question: entry.value && `What is the value of ${entry.name}?`,
  };
}

function contributionStep({entries, edges, contributions, foldNote}, index) {
  const contribution = contributions[index];
  const {from, to} = edges[contribution.edge],
    {target, formula, factors, share, total} = contribution;
  const fromFold = entries[to].kind === "fold",
    endsFold = fromFold && edges[contributions[index + 1]?.edge]?.to !== to;
  const sum = total && `${target} is now ${total}`,
    note = joinLines(contribution.note, endsFold && foldNote);
  const numbers = [factors, share].map((text) => (text ? ` = ${text}` : "")).join("");
  const why =
    total && !fromFold
      ? `${entries[from].name} is used more than once, so its shares add up: ${sum}.`
      : (sum ?? `The chain rule passes a share from ${entries[to].name} back to ${entries[from].name}.`);
  return {
    passed: index + 1,
    entry: from,
    source: to,
    focus: [from, to],
    contribution,
    rows: [{text: `${target} += ${formula}`, numbers, sum, note, warns: contribution.warns || (endsFold && foldNote)}],
    remark: note ? joinLines(note, sum) : why,
    question: share && `What share passes from ${entries[to].name} back to ${entries[from].name}?`,
  };
}

function seedStep({entries, seedNote}) {
  const entry = entries.length - 1,
    y = entries[entry];
  if (!y.adjoint) return {entry, focus: [entry], rows: [{text: "No sweep", numbers: ""}], remark: `${seedNote}.`};
  return {
    entry,
    focus: [entry],
    rows: [{text: y.adjointName, numbers: ` = ${y.adjoint}`}],
    remark: `The sweep starts at the result: ${seedNote}.`,
    question: `The sweep starts at the result. How fast does ${y.name} change with itself?`,
  };
}

function lastStep({entries, contributions, conclusions, heading, problem, unlistedVariables}) {
  const rows = conclusions.map(({label, value, note}) => ({text: label, numbers: ` = ${value}`, note, warns: problem}));
  if (unlistedVariables) rows.push({text: `and ${unlistedVariables} more variables`, numbers: ""});
  const focus = indicesOf(entries, (entry) => entry.kind === "variable"),
    notes = conclusions.filter((each) => each.note).map(({label, note}) => `${label} (${note})`);
  const usual = "The gradient: one sweep has given the derivative with respect to every variable.";
  return {
    section: "Result",
    heading,
    passed: contributions.length,
    focus: focus.length ? focus : [entries.length - 1],
    isOverview: true,
    rows,
    remark: problem ? "A function has no derivative where it has no value." : joinLines(...notes) || usual,
    question: "What has the sweep found?",
  };
}

function stepsOf(story) {
  const {entries, contributions, conclusions} = story;
  const forward = indicesOf(entries, (entry) => entry.formula).map((index) => forwardStep(story, index));
  const reverse = [seedStep(story), ...contributions.map((_, index) => contributionStep(story, index))];
  if (conclusions.length) reverse.push(lastStep(story));
  return [
    ...[inputStep(story), ...forward].map((step) => ({passed: 0, reversing: false, ...step})),
    ...reverse.map((step) => ({section: "Reverse", passed: 0, reversing: true, recorded: entries.length, ...step})),
  ];
}
