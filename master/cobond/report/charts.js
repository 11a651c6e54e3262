// Charts are drawn as they come into view, so that a page with hundreds opens at once.
const drawn = new Set();
let zoom = null;

function floats(text) {
  return new Float64Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
}

function trace(name, [x, y], line, more = {}) {
  return { name, x: floats(x), y: floats(y), mode: "lines", line, ...more };
}

function layout(more) {
  return {
    margin: { l: 58, r: 8, t: 8, b: 36 },
    font: { size: 11, color: "#5f6d7e" },
    showlegend: false,
    hovermode: "x unified",
    xaxis: {
      title: { text: "time [s]", standoff: 4 },
      gridcolor: "#edf0f3",
      zeroline: false,
      range: [...(zoom ?? data.span)],
      anchor: more.yaxis2 ? "y2" : "y",
    },
    ...more,
  };
}

function axis(more) {
  return { gridcolor: "#edf0f3", zerolinecolor: "#cfd6de", exponentformat: "e", hoverformat: ".7g", ...more };
}

function stepFigure() {
  const line = { color: "#d1432f", width: 0.6 };
  const shapes = data.events.map((t) => ({ type: "line", x0: t, x1: t, y0: 0, y1: 0.05, yref: "paper", line }));
  const steps = trace("step", data.steps, { color: "#1c66c2", width: 1.2 });
  return [[steps], layout({ yaxis: axis({ type: "log", exponentformat: "power" }), shapes })];
}

function signalFigure(curves) {
  const value = trace("run", curves.value, { color: "#1c66c2", width: 1.4 });
  if (!curves.reference) return [[value], layout({ yaxis: axis() })];
  const reference = trace("reference", curves.reference, { color: "#bcd6f5", width: 5 });
  const error = trace("difference", curves.error, { color: "#d1432f", width: 1 }, { yaxis: "y2" });
  const worst = error.y.reduce((most, y) => (Math.abs(y) > most ? Math.abs(y) : most), 0);
  const reach = worst || 1;
  const ticks = worst ? [-worst, 0, worst] : [0];
  const below = axis({
    domain: [0, 0.24],
    range: [-1.15 * reach, 1.15 * reach],
    fixedrange: true,
    tickvals: ticks,
    ticktext: ticks.map((tick) => (tick ? tick.toExponential(1) : "0")),
  });
  const axes = { yaxis: axis({ domain: [0.32, 1] }), yaxis2: below };
  return [[reference, value, error], layout(axes)];
}

function follow(source, change) {
  if (change["xaxis.autorange"]) zoom = null;
  else if ("xaxis.range[0]" in change) zoom = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  else return;
  // Given as one array, the range does not pass the tests above, so nothing echoes.
  for (const chart of drawn) {
    if (chart !== source || !zoom) Plotly.relayout(chart, { "xaxis.range": [...(zoom ?? data.span)] });
  }
}

function draw(chart) {
  if (drawn.has(chart)) return;
  drawn.add(chart);
  const key = chart.dataset.chart;
  const [traces, look] = key === "steps" ? stepFigure() : signalFigure(data.charts[key]);
  Plotly.newPlot(chart, traces, look, { ...config, doubleClick: "autosize" });
  chart.on("plotly_relayout", (change) => follow(chart, change));
}

const charts = [...document.querySelectorAll(".chart")];
const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);
charts.slice(0, 4).forEach(draw);
charts.forEach((chart) => watcher.observe(chart));
addEventListener("beforeprint", () => charts.forEach(draw));

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.trim().toLowerCase();
  for (const figure of document.querySelectorAll("figure[data-name]")) {
    figure.hidden = !figure.dataset.name.toLowerCase().includes(wanted);
  }
});
