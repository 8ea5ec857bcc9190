// The waveform, with its beats marked by kind and the file's ECG above it.
"use strict";

const MISSING = 255;
const NARROWEST_S = 1;
const WIDEST_S = 180;
const BEAT_STYLES = {
  N: { color: "#5b6472", size: 11 },
  V: { color: COLOURS.pvc, size: 15 },
  S: { color: COLOURS.pac, size: 15 },
  "?": { color: COLOURS.faint, size: 11 },
};

const held = data.windows; // columns, with an entry for each window on the page
const windowEnd = (i) => held.axis_s[i] + data.seconds;

// The samples of one window, as waves.py packed them.
function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const scale = new DataView(bytes.buffer);
  const low = scale.getFloat32(0, true);
  const step = scale.getFloat32(4, true);
  return Array.from(bytes.subarray(8), (level) => (level === MISSING ? null : low + step * level));
}

function windowsBetween(from, to) {
  const found = [];
  held.axis_s.forEach((start, i) => {
    if (start < to && windowEnd(i) > from) found.push(i);
  });
  return found;
}

// One signal over some windows, as a line that breaks between those that do not follow one another.
function signalPoints(signal, windows) {
  const x = [];
  const y = [];
  let reached = -Infinity;
  for (const i of windows.filter((i) => held[signal][i])) {
    const follows = data.parts[held.part[i]].consecutive && Math.abs(reached - held.axis_s[i]) < 0.2;
    reached = windowEnd(i);
    if (!follows) {
      x.push(held.axis_s[i]);
      y.push(null);
    }
    const samples = unpack(held[signal][i]);
    samples.forEach((value, j) => {
      x.push(held.axis_s[i] + (j * data.seconds) / samples.length);
      y.push(value);
    });
  }
  return { x, y };
}

// The heights in view, of the scored windows where there are any: motion would flatten the pulse.
function heightRange(signal, [from, to]) {
  const inView = windowsBetween(from, to);
  const scored = inView.filter((i) => held.scored[i]);
  const { x, y } = signalPoints(signal, signal === "ppg" && scored.length ? scored : inView);
  const heights = y.filter((value, j) => value !== null && x[j] >= from && x[j] <= to);
  if (!heights.length) return [-1, 1];
  const low = Math.min(...heights);
  const high = Math.max(...heights);
  const margin = 0.08 * (high - low) || 1;
  return [low - margin, high + margin];
}

function beatsIn(windows) {
  return windows.flatMap((i) =>
    (held.beats?.[i].split(" ") ?? []).filter(Boolean).map((mark) => {
      const [offset, interval] = mark.slice(1).split(":");
      return { kind: mark[0], time: held.axis_s[i] + offset / 1000, interval };
    }),
  );
}

// A dot on each beat and a letter above it. Where there is room, also the milliseconds between trusted beats.
function beatTraces(windows, ppg, pixelsPerSecond) {
  const beats = beatsIn(windows);
  const row = (x, height, text, textfont) => ({ x, y: x.map(() => height), text, textfont, yaxis: "y3", mode: "text" });
  const traces = Object.entries(BEAT_STYLES).flatMap(([kind, font]) => {
    const early = kind === "V" || kind === "S";
    const times = beats.filter((beat) => beat.kind === kind).map((beat) => beat.time);
    if (!early && pixelsPerSecond < 20) return [];
    const marker = { color: font.color, size: early ? 9 : 5 };
    const dots = { x: times, y: times.map((time) => heightAt(ppg, time)), mode: "markers", marker };
    return [dots, row(times, 0.7, early ? `<b>${kind}</b>` : kind, font)];
  });
  const roomy = beats.filter(({ interval }) => pixelsPerSecond > 45 && (interval / 1000) * pixelsPerSecond > 22);
  const middles = roomy.map(({ time, interval }) => time - interval / 2000);
  return [...traces, row(middles, 0.2, roomy.map((beat) => beat.interval), { color: "#7b8493", size: 10 })];
}

function heightAt({ x, y }, time) {
  const after = x.findIndex((sampled) => sampled > time);
  if (after < 1 || y[after - 1] === null || y[after] === null) return null;
  const share = (time - x[after - 1]) / (x[after] - x[after - 1]);
  return y[after - 1] + share * (y[after] - y[after - 1]);
}

const waveform = {
  chart: byId("waveform"),
  course: 0,
  range: null,
  shapes: [],

  usualWidth() {
    return data.seconds * (this.chart.clientWidth > 700 ? 1.6 : 1.1);
  },

  show(centre, shapes) {
    const half = (this.range ? this.range[1] - this.range[0] : this.usualWidth()) / 2;
    this.course = clockAt(centre).course;
    this.shapes = shapes;
    this.moveTo([centre - half, centre + half]);
  },

  pan(screens) {
    const distance = screens * (this.range[1] - this.range[0]);
    this.moveTo(this.range.map((edge) => edge + distance));
  },

  zoom(factor) {
    const [from, to] = this.range;
    const growth = ((factor - 1) * (to - from)) / 2;
    this.moveTo([from - growth, to + growth]);
  },

  moveTo([from, to]) {
    const stretches = courseClocks(this.course);
    const width = Math.min(Math.max(to - from, NARROWEST_S), WIDEST_S);
    const latest = stretches.at(-1).end - width;
    const start = Math.max(Math.min((from + to - width) / 2, latest), stretches[0].start);
    this.range = [start, start + width];
    this.draw();
    timeline.mark(Math.min(start + width / 2, stretches.at(-1).end));
  },

  draw() {
    const [from, to] = this.range;
    const windows = windowsBetween(2 * from - to, 2 * to - from);
    const withEcg = data.parts.some((part) => part.ecg);
    const ppgTop = withEcg ? 0.46 : 0.83;
    const ppg = signalPoints("ppg", windows);
    const fixed = { fixedrange: true, visible: false };
    const smooth = { shape: to - from <= 40 ? "spline" : "linear", width: 1.7 };
    const traces = [
      { ...ppg, line: { ...smooth, color: COLOURS.faint } },
      { ...signalPoints("ppg", windows.filter((i) => held.scored[i])), line: { ...smooth, color: COLOURS.blue } },
      { ...signalPoints("ecg", windows), yaxis: "y2", line: { color: COLOURS.ink, width: 1.2 } },
      ...beatTraces(windows, ppg, this.chart.clientWidth / (to - from)),
    ];
    const layout = chartLayout({
      height: withEcg ? 330 : 220,
      margin: { l: 8, r: 8, t: 0, b: 24 },
      dragmode: "pan",
      hovermode: false,
      plot_bgcolor: "#fff0",
      xaxis: { ...timeAxis(this.chart, this.course, this.range), anchor: "free", position: 0 },
      yaxis: { ...fixed, domain: [0, ppgTop], range: heightRange("ppg", this.range) },
      yaxis2: { ...fixed, domain: withEcg ? [0.58, 0.95] : [0.99, 1], range: heightRange("ecg", this.range) },
      yaxis3: { ...fixed, domain: [ppgTop, withEcg ? 0.57 : 1], range: [0, 1] },
      shapes: this.shapes,
      annotations: this.captions(withEcg),
    });
    const lines = traces.map((trace) => ({ mode: "lines", ...trace }));
    Plotly.react(this.chart, lines, layout, { ...CONFIG, scrollZoom: true });
  },

  captions(withEcg) {
    const inView = windowsBetween(...this.range);
    if (!inView.length) {
      return [{ ...caption("This stretch has no signal, or is not on the page.", 0.45), x: 0.5, xanchor: "center" }];
    }
    const lead = data.parts[held.part[inView[0]]].ecg;
    const named = /e[ck]g/i.test(lead) ? lead.replace(/e[ck]g/i, "ECG") : `ECG, ${lead}`;
    return withEcg ? [caption(lead ? asText(named) : "No ECG", 0.94), caption("PPG", 0)] : [];
  },
};
