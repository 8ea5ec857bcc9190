// Stepping through the items, and judging them.
"use strict";

const items = data.queues.flatMap((queue) =>
  queue.items.map(([first, last, detail], place) => {
    // The name holds when the report is made again, with more recordings or fewer items.
    const name = [queue.kind, queue.label, data.parts[held.part[first]].key.slice(-6), held.start_s[first]];
    if (queue.kind === "beat") name.push(detail);
    return { queue, place, first, last, detail, name: name.join(" ") };
  }),
);
let current = 0;
let browsing = items.length === 0; // looking at a stretch that was picked on the timeline, not at an item
let confirmed = new Map(); // by the name of each item that has a verdict
const judgedNow = []; // the items judged since the page was opened, in order

function readVerdicts() {
  const verdicts = data.parts.flatMap((part) => Object.entries(store.read(part.key)?.verdicts ?? {}));
  confirmed = new Map(verdicts.map(([name, verdict]) => [name, verdict.confirmed]));
}

// The stretches that an item's windows cover, in the seconds of each recording that holds some.
function spansOf({ first, last }) {
  const spans = new Map();
  for (let i = first; i <= last; i++) {
    if (!spans.has(held.part[i])) spans.set(held.part[i], []);
    const ofPart = spans.get(held.part[i]);
    const start = held.start_s[i];
    if (ofPart.length && Math.abs(ofPart.at(-1)[1] - start) < 0.002) ofPart.at(-1)[1] = start + data.seconds;
    else ofPart.push([start, start + data.seconds]);
  }
  return spans;
}

// `answer` is true to confirm, false to reject, and null to take a verdict back.
function judge(answer) {
  if (browsing) return;
  const item = items[current];
  const { label, claim, kind } = item.queue;
  const needs = kind === "beat" ? item.queue.items.filter(([first]) => first === item.first).length : 1;
  for (const [part, spans] of spansOf(item)) {
    const { key, source } = data.parts[part];
    const verdicts = store.read(key)?.verdicts ?? {};
    if (answer === null) delete verdicts[item.name];
    else verdicts[item.name] = { confirmed: answer, label, value: answer ? claim : 1 - claim, spans, needs };
    store.write(key, { source, verdicts });
  }
  readVerdicts();
  if (answer !== null) judgedNow.push(current);
  if (answer !== null && current < items.length - 1) select(current + 1);
  else describe();
}

// The item in view if it has a verdict. Otherwise the last one judged, since judging moves on.
function undoable() {
  const hasVerdict = (index) => confirmed.has(items[index].name);
  return !browsing && hasVerdict(current) ? current : judgedNow.findLast(hasVerdict);
}

function undo() {
  const index = undoable();
  if (index === undefined) return;
  if (browsing || index !== current) select(index);
  judge(null);
}

function itemTime({ queue, first, detail }) {
  return held.axis_s[first] + (queue.kind === "beat" ? detail / 1000 : 0);
}

function select(index) {
  if (!items.length) return;
  current = Math.min(Math.max(index, 0), items.length - 1);
  browsing = false;
  const item = items[current];
  const { kind, label } = item.queue;
  const colour = (kind !== "check" && ["af", "pvc", "pac"].includes(label) && COLOURS[label]) || COLOURS.blue;
  const start = held.axis_s[item.first];
  const shapes = [band(start, windowEnd(item.last), `${colour}14`)];
  if (kind === "beat") shapes.push(band(itemTime(item) - 0.22, itemTime(item) + 0.3, `${colour}30`));

  // The whole window is in view if it fits, since a verdict is about all of it.
  const width = waveform.range ? waveform.range[1] - waveform.range[0] : Infinity;
  waveform.show(kind === "beat" && width < data.seconds ? itemTime(item) : start + data.seconds / 2, shapes);
  describe();
}

function browse(time) {
  browsing = true;
  waveform.show(time, []);
  describe();
}

function question({ kind, name }) {
  return { episode: `An episode of ${name}?`, beat: `A ${name}?`, window: `${name} in this window?`, check: `Free of ${name}?` }[kind];
}

function advice({ kind, name }) {
  return {
    episode: `Confirm if all the shaded time is ${name}, and reject if none is; otherwise skip it. E goes to its end.`,
    beat: `Judge the highlighted beat. Skip a false one if the shaded window holds a ${name} that is not marked.`,
    window: `The model flags the shaded window. Confirm if it holds ${name}.`,
    check: `The model finds no ${name} in the shaded window. Confirm if you agree, and reject if it missed some.`,
  }[kind];
}

function describe() {
  const item = items[current];
  const verdict = browsing ? undefined : confirmed.get(item.name);
  byId("question").textContent = browsing ? "The waveform" : question(item.queue);
  byId("advice").textContent = browsing ? "" : advice(item.queue);
  byId("where").textContent = browsing ? "" : whereabouts(item);
  byId("verdict").textContent = { true: "Confirmed", false: "Rejected" }[verdict] ?? "";
  byId("verdict").className = `verdict-${verdict}`;
  byId("confirm").disabled = byId("reject").disabled = browsing;
  byId("undo").disabled = undoable() === undefined;
  byId("previous").disabled = byId("next").disabled = items.length === 0;
  byId("save").disabled = confirmed.size === 0;
  document.querySelectorAll("#queues button").forEach((tab, i) => {
    const queue = data.queues[i];
    const judged = items.filter((one) => one.queue === queue && confirmed.has(one.name)).length;
    tab.querySelector("small").textContent = `${judged}/${queue.items.length}`;
    tab.setAttribute("aria-pressed", !browsing && item.queue === queue);
    if (!browsing && item.queue === queue) byId("queues").scrollLeft = tab.offsetLeft - 40;
  });
}

function whereabouts(item) {
  const facts = [`${item.place + 1} of ${item.queue.items.length}`, timeText(itemTime(item))];
  if (item.queue.kind === "episode") {
    facts.push(`lasts ${elapsedText(windowEnd(item.last) - held.axis_s[item.first])}`);
    const shown = item.last - item.first + 1;
    if (shown < item.detail) facts.push(`${elapsedText(shown * data.seconds)} of it is on this page`);
  }
  if (data.parts.length > 1) facts.push(data.parts[held.part[item.first]].name);
  return facts.join(" · ");
}

// Pan by most of a screen, or jump to the next stretch on the page where that would show nothing.
function page(direction) {
  const [from, to] = waveform.range;
  const step = 0.75 * direction * (to - from);
  const ahead = direction > 0 ? held.axis_s.find((start) => start > to) : held.axis_s.findLast((start) => start < from);
  if (windowsBetween(from + step, to + step).length || ahead === undefined) waveform.pan(0.75 * direction);
  else waveform.show(ahead + data.seconds / 2, waveform.shapes);
}

function showEnd() {
  if (!browsing) waveform.show(windowEnd(items[current].last) - data.seconds / 2, waveform.shapes);
}

const ACTIONS = {
  confirm: { keys: ["c", "y"], run: () => judge(true) },
  reject: { keys: ["r", "n"], run: () => judge(false) },
  undo: { keys: ["u"], run: undo },
  previous: { keys: ["arrowleft", "k"], run: () => select(browsing ? current : current - 1) },
  next: { keys: ["arrowright", "j"], run: () => select(browsing ? current : current + 1) },
  earlier: { keys: ["a"], run: () => page(-1) },
  later: { keys: ["d"], run: () => page(1) },
  end: { keys: ["e"], run: showEnd },
  closer: { keys: ["+", "="], run: () => waveform.zoom(0.5) },
  wider: { keys: ["-"], run: () => waveform.zoom(2) },
  save: { keys: ["s"], run: () => confirmed.size && download(manifestText(data.parts.map((part) => part.key))) },
};

function onKey(event) {
  const action = Object.values(ACTIONS).find(({ keys }) => keys.includes(event.key.toLowerCase()));
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  event.preventDefault();
  byId("review").scrollIntoView({ block: "nearest" });
  // A key that is held down must not judge what nobody has looked at.
  if (!(event.repeat && [ACTIONS.confirm, ACTIONS.reject, ACTIONS.save].includes(action))) action.run();
}

function firstUnjudged(queue) {
  const wanted = (item) => !queue || item.queue === queue;
  const open = items.findIndex((item) => wanted(item) && !confirmed.has(item.name));
  return open >= 0 ? open : items.findIndex(wanted);
}

function listen() {
  addEventListener("keydown", onKey);
  addEventListener("storage", () => {
    readVerdicts();
    describe();
  });
  addEventListener("resize", () => {
    timeline.draw();
    waveform.draw();
  });
  for (const [id, { run }] of Object.entries(ACTIONS)) byId(id)?.addEventListener("click", run);
  document.querySelectorAll("#queues button").forEach((tab, i) => {
    tab.addEventListener("click", () => select(firstUnjudged(data.queues[i])));
  });
  for (const link of document.querySelectorAll("a[data-episode]")) {
    const start = +link.dataset.episode;
    const index = items.findIndex((item) => item.queue.kind === "episode" && Math.abs(itemTime(item) - start) < 0.01);
    link.addEventListener("click", () => (index >= 0 ? select(index) : browse(start)));
  }
  for (const link of document.querySelectorAll("a[data-from]")) {
    const range = [+link.dataset.from, +link.dataset.to];
    link.addEventListener("click", () => timeline.zoom(clockAt(range[0]).course, range));
  }
  byId("whole").addEventListener("click", () => timeline.zoom(timeline.course));
  byId("course").addEventListener("change", ({ target }) => browse(courseClocks(+target.value)[0].start));
  timeline.chart.on("plotly_click", ({ points }) => browse(points[0].x));
  timeline.chart.on("plotly_relayout", (change) => draggedRange(change) && timeline.zoom(timeline.course, draggedRange(change)));
  waveform.chart.on("plotly_relayout", (change) => draggedRange(change) && waveform.moveTo(draggedRange(change)));
}

byId("undrawn").hidden = true;
for (const { key, source } of data.parts) {
  const entry = store.read(key);
  if (entry) store.write(key, { ...entry, source }); // the file may have moved since
}
readVerdicts();
if (items.length) select(firstUnjudged());
else browse(held.axis_s[0] ?? clocks[0].start);
listen();
