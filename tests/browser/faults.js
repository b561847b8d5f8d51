// Goes through every step, and lists whatever overlaps something else or is cut off.
const faults = [];
const bounds = (element) => element.getBoundingClientRect();
const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
const inside = (a, b) =>
  a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function inspect(withEdges) {
  const shapes = all(".box, #slope:not(:empty)").map((group) => ({group, area: bounds(group.querySelector("rect"))}));
  const whole = bounds(document.getElementById("graph"));
  shapes.forEach(({group, area}, i) => {
    if (!inside(area, whole)) faults.push(`${group.textContent} is outside the graph`);
    for (const text of all("text", group)) {
      if (!inside(bounds(text), area)) faults.push(`${text.textContent} is outside its box`);
    }
    for (const other of shapes.slice(0, i)) {
      if (meet(area, other.area)) faults.push(`${group.textContent} overlaps ${other.group.textContent}`);
    }
  });

  for (const path of withEdges ? all(".edge path") : []) {
    const toScreen = path.getScreenCTM(),
      length = path.getTotalLength();
    for (let along = 5; along < length - 5; along += Math.max(8, length / 100)) {
      const {x, y} = path.getPointAtLength(along).matrixTransform(toScreen);
      const hit = shapes.find(
        ({group, area}) => group.id !== "slope" && meet({left: x, right: x, top: y, bottom: y}, area),
      );
      if (hit) faults.push(`an edge runs through ${hit.group.textContent}`);
    }
  }

  for (const element of [document.documentElement, ...all("header, nav, #caption, #tape")]) {
    if (element.scrollWidth > element.clientWidth) faults.push(`${element.id || element.tagName} is too wide`);
  }
  if (document.documentElement.scrollHeight > innerHeight) faults.push("the page is too tall");
  const [canvas, tape] = all("#canvas, #tape"),
    [active] = all(".box.active rect"),
    [row] = all(".row.active");
  if (active && !inside(bounds(active), bounds(canvas))) faults.push("the step's box is out of view");
  if (tape.clientHeight && !meet(bounds(row), bounds(tape))) faults.push("the step's row is out of view");
  for (const source of all(".box.source")) {
    const name = source.querySelector(".title").textContent.split(" ")[0];
    const isPinned = all(".pins p").some((pin) => pin.textContent.includes(name));
    if (!isPinned && !inside(bounds(source), bounds(canvas))) faults.push("the step's source is out of view");
  }
  for (const pin of active ? all(".pins p") : []) {
    if (meet(bounds(pin), bounds(active))) faults.push(`${pin.textContent} covers the step's box`);
  }
}

document.getElementById("first").click();
for (let step = 0; step <= Number(document.getElementById("slider").max); step++) {
  inspect(step === 0);
  if (faults.length) return [`at step ${step}`, ...faults];
  document.getElementById("next").click();
}
return faults;
