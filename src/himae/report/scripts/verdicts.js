// Verdicts: kept in the browser for each recording, and saved as a manifest.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// A recording's entry is {source, verdicts}. `source` holds the manifest's cells that name it, and each
// verdict is {confirmed, label, value, spans, needs}: it gives `label` its `value` over the spans. A value
// of 0 counts only where `needs` verdicts agree, since one false beat says nothing of the others near it.
const store = {
  unsaved: new Map(), // where the browser has no room, or keeps nothing

  read(key) {
    if (this.unsaved.has(key)) return this.unsaved.get(key);
    try {
      return JSON.parse(localStorage.getItem(key));
    } catch {
      return null;
    }
  },

  write(key, entry) {
    try {
      localStorage.setItem(key, JSON.stringify(entry));
      this.unsaved.delete(key);
    } catch {
      this.unsaved.set(key, entry);
    }
    byId("unkept").hidden = this.unsaved.size === 0;
  },
};

// The labels of each judged window of a recording, by the window's number.
function windowLabels(verdicts) {
  const windows = new Map();
  for (const { label, value, spans, needs } of verdicts) {
    for (const [start, end] of spans) {
      const first = Math.round(start / data.seconds);
      const count = Math.round((end - start) / data.seconds);
      for (let i = 0; i < count; i++) {
        if (!windows.has(first + i)) windows.set(first + i, { start: start + i * data.seconds, votes: new Map() });
        const { votes } = windows.get(first + i);
        const vote = votes.get(label) ?? { value: "", denials: 0 };
        if (value === 0) vote.denials += 1;
        if (value === 1) vote.value = 1;
        else if (vote.value !== 1 && vote.denials >= needs) vote.value = 0;
        votes.set(label, vote);
      }
    }
  }
  return [...windows.values()]
    .map(({ start, votes }) => ({ start, labels: data.labels.map((label) => votes.get(label)?.value ?? "") }))
    .filter(({ labels }) => labels.some((value) => value !== ""))
    .sort((a, b) => a.start - b.start);
}

// A recording's rows of the manifest: one for each run of windows with the same labels.
function manifestRows({ source, verdicts }) {
  const runs = [];
  for (const { start, labels } of windowLabels(Object.values(verdicts))) {
    const last = runs.at(-1);
    if (last && Math.abs(last.end - start) < 0.002 && last.labels.join() === labels.join()) {
      last.end = start + data.seconds;
    } else {
      runs.push({ start, end: start + data.seconds, labels });
    }
  }
  return runs.map(({ start, end, labels }) => [...source, +start.toFixed(3), +end.toFixed(3), ...labels]);
}

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value; // a spreadsheet would run it as a formula
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function manifestText(keys) {
  const entries = keys.map((key) => store.read(key)).filter(Boolean);
  const rows = [[...data.columns, "start_s", "end_s", ...data.labels], ...entries.flatMap(manifestRows)];
  return rows.map((row) => row.map(csvCell).join(",") + "\n").join("");
}

function download(text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  link.download = "verdicts.csv";
  link.click();
}
