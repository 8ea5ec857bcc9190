// Reading times off the axis, and the look that both charts share. Elapsed time never looks like a time of day.
"use strict";

const COLOURS = { ink: "#1c2430", faint: "#9aa3b1", grid: "#eceef1", blue: "#0b5cad", af: "#8a3fc2", pvc: "#d1381a", pac: "#c77700" };
const SERIES_COLOURS = [COLOURS.blue, "#e08a00", "#00936b", "#c8401b", "#9a5fc0", "#4fb0e0", "#8c5a3c", "#6b7280"];
const DAY = 86400;
const TICK_STEPS = [0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, DAY, 2 * DAY, 7 * DAY, 28 * DAY, 364 * DAY];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };

const clocks = data.timeline.clocks;
const clockAt = (time) => clocks.findLast((clock) => clock.start <= time + 0.001) ?? clocks[0];
const courseClocks = (course) => clocks.filter((clock) => clock.course === course);

// Plotly reads a few HTML tags in its labels.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%{", "%\u200b{");

function elapsedText(seconds) {
  const tenths = Math.round(seconds * 10);
  const parts = [
    [Math.floor(tenths / (10 * DAY)), "d"],
    [Math.floor(tenths / 36000) % 24, "h"],
    [Math.floor(tenths / 600) % 60, "min"],
    [(tenths % 600) / 10, "s"],
  ];
  return parts.filter(([count]) => count).map((part) => part.join(" ")).join(" ") || "0 s";
}

function wallParts(seconds) {
  const moment = new Date(Math.round(seconds * 10) * 100);
  return { day: `${moment.getUTCDate()} ${MONTHS[moment.getUTCMonth()]}`, time: moment.toISOString().slice(11, 21) };
}

function timeText(time) {
  const clock = clockAt(time);
  const shown = Math.floor(time + clock.shift + 0.001);
  if (!clock.wall) return `${elapsedText(shown)} from the start`;
  const { day, time: hours } = wallParts(shown);
  return `${day}, ${hours.slice(0, 8)}`;
}

function tickText(clock, shown, step) {
  if (!clock.wall) return elapsedText(shown);
  const { day, time } = wallParts(shown);
  if (step >= 60 && shown % DAY === 0) return `<b>${day}</b>`;
  return time.slice(0, step < 1 ? 10 : step < 60 ? 8 : 5);
}

// The horizontal axis, with ticks a screen beyond each side so that they are there while dragging.
function timeAxis(chart, course, [from, to]) {
  const width = to - from;
  const most = Math.max(chart.clientWidth / 105, 3);
  const step = TICK_STEPS.find((step) => width / step <= most) ?? TICK_STEPS.at(-1);
  const stretches = courseClocks(course);
  const tickvals = [];
  const ticktext = [];
  stretches.forEach((clock, i) => {
    const begin = Math.max(from - width, i > 0 || !clock.wall ? clock.start : -Infinity);
    const end = Math.min(to + width, stretches[i + 1]?.start ?? Infinity);
    for (let n = Math.ceil((begin + clock.shift) / step - 1e-6); n * step - clock.shift < end; n++) {
      tickvals.push(n * step - clock.shift);
      ticktext.push(tickText(clock, n * step, step));
    }
  });
  return { range: [from, to], tickvals, ticktext, tickangle: 0, gridcolor: COLOURS.grid, zeroline: false, automargin: false };
}

function chartLayout(layout) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#5b6472" };
  return { font, showlegend: false, paper_bgcolor: "#fff", plot_bgcolor: "#fff", ...layout };
}

function band(from, to, fillcolor, more = {}) {
  return { type: "rect", yref: "paper", x0: from, x1: to, y0: 0, y1: 1, fillcolor, line: { width: 0 }, layer: "below", ...more };
}

function caption(text, top) {
  const place = { xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom", borderpad: 1 };
  return { text, showarrow: false, font: { color: COLOURS.ink, size: 12 }, bgcolor: "#fffd", ...place };
}

// The range that the user has just dragged or zoomed to, if that is what `change` says.
function draggedRange(change) {
  return "xaxis.range[0]" in change ? [change["xaxis.range[0]"], change["xaxis.range[1]"]] : null;
}
