// The timeline: a row for each measure, with the episodes shaded and a mark where the waveform is.
"use strict";

const PANEL_HEIGHTS = { rate: 66, line: 60, score: 40, share: 40, coverage: 16 }; // pixels
const CAPTION_HEIGHT = 22;
const AXIS_HEIGHT = 24;
const PANEL_STYLES = {
  rate: { autorangeoptions: { include: [50, 100] } },
  line: {},
  score: { range: [0, 1.04], tickvals: [0, 1] },
  share: { rangemode: "nonnegative", nticks: 3 },
  coverage: { range: [0, 100], tickvals: [] },
};

const timeline = {
  chart: byId("timeline"),
  course: null,
  range: null,
  marked: 0,

  extent() {
    const stretches = courseClocks(this.course);
    return [stretches[0].start, stretches.at(-1).end];
  },

  zoom(course, range) {
    this.course = course;
    this.range = range ?? this.extent();
    byId("course").value = course;
    byId("whole").hidden = !range;
    this.draw();
  },

  mark(time) {
    const { course } = clockAt(time);
    this.marked = time;
    if (course !== this.course || time < this.range[0] || time > this.range[1]) this.zoom(course);
    else Plotly.relayout(this.chart, { "shapes[0].x0": time, "shapes[0].x1": time });
  },

  // A series as steps, broken where there is no value or no signal.
  steps(values, filled) {
    const [from, to] = this.extent();
    const points = [];
    let reached = null;
    data.timeline.bins.forEach(([start, end], i) => {
      if (start < from || start >= to || values[i] === null) return;
      const broken = reached === null || start - reached > data.timeline.width / 2;
      if (broken && reached !== null) points.push([reached, filled ? 0 : null]);
      if (broken && filled) points.push([start, 0]);
      points.push([start, values[i]], [end, values[i]]);
      reached = end;
    });
    return { x: points.map(([x]) => x), y: points.map(([, y]) => y), text: points.map(([x]) => timeText(x)) };
  },

  traces(panel, yaxis) {
    const single = panel.series.length === 1;
    const filled = single && !["rate", "line"].includes(panel.style);
    return panel.series.map(([name, values], i) => {
      const special = { share: COLOURS.pvc, coverage: "#3fa58a" }[panel.style] ?? (name === "af" && COLOURS.af);
      const color = special || SERIES_COLOURS[i % SERIES_COLOURS.length];
      return {
        ...this.steps(values, filled),
        yaxis,
        mode: "lines",
        line: { color, width: filled ? 0 : 1.5 },
        fill: filled ? "tozeroy" : "none",
        fillcolor: `${color}b0`,
        hovertemplate: `%{y} ${asText(name)}<br>%{text}<extra></extra>`,
      };
    });
  },

  draw() {
    const { panels, episodes } = data.timeline;
    const height = panels.reduce((sum, panel) => sum + CAPTION_HEIGHT + PANEL_HEIGHTS[panel.style], 0);
    const cursor = { type: "line", yref: "paper", x0: this.marked, x1: this.marked, y0: 0, y1: 1 };
    const layout = chartLayout({
      height: height + AXIS_HEIGHT,
      margin: { l: 34, r: 8, t: 0, b: AXIS_HEIGHT },
      xaxis: { ...timeAxis(this.chart, this.course, this.range), anchor: "free", position: 0 },
      hovermode: "x",
      hoverdistance: 40,
      shapes: [{ ...cursor, line: { color: COLOURS.ink, width: 1.5, dash: "2px,2px" } }],
      annotations: [],
    });
    // All episodes as one filled trace, since thousands of shapes would be slow.
    layout.yaxis = { range: [0, 1], visible: false, fixedrange: true };
    const shading = { x: episodes.flatMap(([a, b]) => [a, a, b, b]), y: episodes.flatMap(() => [0, 1, 1, 0]) };
    const traces = [{ ...shading, mode: "none", fill: "tozeroy", fillcolor: `${COLOURS.af}22`, hoverinfo: "skip" }];
    // In a week, an episode of minutes is narrower than a pixel, so each onset gets a mark.
    const marker = { symbol: "triangle-down", size: 8, color: COLOURS.af };
    traces.push({ x: episodes.map(([onset]) => onset), y: episodes.map(() => 0.98), mode: "markers", marker, hoverinfo: "skip" });
    let top = 1;
    panels.forEach((panel, i) => {
      top -= CAPTION_HEIGHT / height;
      const bottom = Math.max(top - PANEL_HEIGHTS[panel.style] / height, 0);
      const axis = { domain: [bottom, top], fixedrange: true, nticks: 4, ticksuffix: " ", gridcolor: COLOURS.grid, zerolinecolor: "#d5d9e0" };
      layout[`yaxis${i + 2}`] = { ...axis, ...PANEL_STYLES[panel.style] };
      layout.annotations.push(caption(asText(panel.title) + legend(panel), top));
      if (panel.threshold !== null) {
        const level = { type: "line", xref: "paper", yref: `y${i + 2}`, x0: 0, x1: 1, y0: panel.threshold, y1: panel.threshold };
        layout.shapes.push({ ...level, line: { color: COLOURS.faint, width: 1, dash: "4px,3px" } });
      }
      traces.push(...this.traces(panel, `y${i + 2}`));
      top = bottom;
    });
    Plotly.react(this.chart, traces, { ...layout, plot_bgcolor: "#fff0" }, CONFIG);
  },
};

function legend({ series }) {
  if (series.length === 1) return "";
  const colour = (i) => SERIES_COLOURS[i % SERIES_COLOURS.length];
  return series.map(([name], i) => `  <span style="color:${colour(i)}">${asText(name)}</span>`).join("");
}
