// Each function here gives the traces and the layout of one kind of chart.
const COLOURS = ["#1c66c2", "#e07b00", "#1a8a55", "#8a4fc7", "#0d97a8", "#b5407f", "#7a6a2f", "#5f6d7e"];
const [RED, GREEN, INK] = ["#d1432f", "#14713f", "#16202c"];
// Of a larger family, the rest show as the band in which they all lie.
const MOST_LINES = 16;

function unpacked([offset, scale, size, text]) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = binary.charCodeAt(k);
  const numbers = new Float64Array(new (size === 8 ? Float64Array : Float32Array)(bytes.buffer));
  for (let k = 0; k < numbers.length; k++) numbers[k] = offset + scale * numbers[k];
  return numbers;
}

const time = unpacked(data.time);
const edges = unpacked(data.edges);

// Plotly reads tags in its text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const trace = (name, y, line, more) => ({ name: plain(name), x: time, y, mode: "lines", line, showlegend: false, ...more });
const axis = (more) => ({ gridcolor: "#edf0f3", zerolinecolor: "#cfd6de", exponentformat: "e", hoverformat: ".7g", automargin: true, ...more });

function layout(more) {
  return {
    margin: { l: 58, r: 8, t: 8, b: 36 },
    font: { size: 11, color: "#5f6d7e" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    hoverlabel: { namelength: -1 },
    xaxis: { title: { text: `time [${plain(data.timeUnit)}]`, standoff: 4 }, gridcolor: "#edf0f3", zeroline: false, exponentformat: "e" },
    ...more,
  };
}

function band(x, low, high, colour, more) {
  const shape = { x: [...x, ...[...x].reverse()], y: [...low, ...[...high].reverse()] };
  return { ...shape, mode: "none", fill: "toself", fillcolor: colour, hoverinfo: "skip", showlegend: false, ...more };
}

function envelope(line, colour, more) {
  const [low, high] = [unpacked(line.low), unpacked(line.high)];
  const spans = [...low.keys()].filter((k) => low[k] <= high[k]);
  const twice = (values) => spans.flatMap((k) => [values[k], values[k]]);
  return band(spans.flatMap((k) => [edges[k], edges[k + 1]]), twice(low), twice(high), `${colour}38`, more);
}

function spread(lines, more) {
  const [low, high] = [time.map(() => Infinity), time.map(() => -Infinity)];
  for (const values of lines.map((line) => unpacked(line.value))) {
    for (let k = 0; k < values.length; k++) [low[k], high[k]] = [Math.min(low[k], values[k]), Math.max(high[k], values[k])];
  }
  return band(time, low, high, "#5f6d7e1f", more);
}

// One entry for each curve that is drawn, since equal members share theirs.
function chosenLines(chart, members) {
  const byLine = new Map();
  for (const member of members) {
    if (!byLine.has(member.line)) byLine.set(member.line, { ...member, curves: chart.lines[member.line], equal: -1 });
    byLine.get(member.line).equal += 1;
  }
  const all = [...byLine.values()];
  const marked = [...chart.marked, ...chart.limits.map((limit) => limit.member)].map((k) => chart.members[k].line);
  const stride = Math.ceil(all.length / MOST_LINES);
  const isRanked = chart.isFamily && chart.lines.length > 1;
  all.forEach((entry, k) => {
    const rank = isRanked ? marked.indexOf(entry.line) : -1;
    entry.label = entry.equal ? `${entry.name} and ${entry.equal} more` : entry.name;
    entry.isStrong = rank === 0 || rank === 1;
    entry.colour = [RED, INK][rank] ?? (all.length > 6 ? shade(k / (all.length - 1)) : COLOURS[k]);
  });
  const drawn = all.filter((entry, k) => k % stride === 0 || marked.includes(entry.line));
  return { all, drawn: drawn.sort((a, b) => a.isStrong - b.isStrong) };
}

// From blue for the first member of a family to green for the last.
function shade(share) {
  const mixed = [[0x4a, 0x7c], [0x86, 0xc8], [0xe0, 0x8a]].map(([a, b]) => Math.round(a + share * (b - a)));
  return `#${mixed.map((part) => part.toString(16)).join("")}`;
}

function valueTraces({ all, drawn }, more = {}) {
  const below = drawn.filter(({ curves }) => curves.low).map(({ curves, colour }) => envelope(curves, colour, more));
  if (drawn.length < all.length) below.push(spread(all.map((entry) => entry.curves), more));
  const lines = drawn.map(({ label, curves, colour, isDriven, isStrong }) => {
    const dash = isDriven && all.some((entry) => !entry.isDriven) ? "5px,4px" : "solid";
    const line = { color: colour, width: isStrong ? 1.8 : 1.4, dash };
    return trace(label, unpacked(curves.value), line, { showlegend: all.length > 1 && all.length <= 6, ...more });
  });
  return [...below, ...lines];
}

// A limit is a dashed line, a value at one time a bar, and the first failure a cross.
function limitTraces(limits) {
  return limits.flatMap(({ bounds, at, claim, passed, failed }) => {
    const color = passed ? GREEN : RED;
    const common = { name: plain(claim), showlegend: false, hoverinfo: "name", cliponaxis: false };
    if (at !== null) {
      const marker = { color, size: 14, symbol: "line-ew-open", line: { width: 2.5 } };
      return [{ ...common, x: bounds.map(() => at), y: bounds, mode: "lines+markers", line: { color }, marker }];
    }
    const line = { ...common, x: data.span, y: [bounds[0], bounds[0]], mode: "lines", line: { color, width: 1.2, dash: "6px,4px" }, hoverinfo: "skip" };
    const cross = { ...common, x: [failed], y: bounds, mode: "markers", marker: { color, size: 9, symbol: "x" } };
    return failed === null ? [line] : [line, cross];
  });
}

function limitLabels(limits) {
  return limits.map(({ bounds, at, claim, passed }) => {
    const isLeft = at !== null && at - data.span[0] < data.span[1] - at;
    const place = at === null ? { xref: "paper", x: 1 } : { x: at, xshift: isLeft ? 10 : -10 };
    const font = { color: passed ? GREEN : RED };
    return { ...place, y: bounds.at(-1), xanchor: isLeft ? "left" : "right", yanchor: "bottom", text: plain(claim), showarrow: false, bgcolor: "#ffffffcc", borderpad: 0, yshift: 1, font };
  });
}

function signalFigure(chart, members) {
  const lines = chosenLines(chart, members);
  const traces = [...valueTraces(lines), ...limitTraces(chart.limits)];
  const look = layout({ yaxis: axis(), annotations: limitLabels(chart.limits), showlegend: !chart.isFamily || lines.all.length > 2 || members.length < chart.members.length });
  if (lines.drawn.length > 6) look.hovermode = "closest";
  const compared = lines.drawn.filter(({ curves }) => curves.reference);
  if (!compared.length) return [traces, look];
  const named = (word, entry) => (lines.drawn.length > 1 ? `${word} of ${entry.name}` : word);
  const references = compared.map((entry) => trace(named("reference", entry), unpacked(entry.curves.reference), { color: "#bcd6f5", width: 5 }));
  const errors = compared.map((entry) => trace(named("difference", entry), unpacked(entry.curves.error), { color: compared.length > 1 ? entry.colour : RED, width: 1 }, { yaxis: "y2" }));
  const worst = Math.max(...errors.map(({ y }) => y.reduce((most, gap) => (Math.abs(gap) > most ? Math.abs(gap) : most), 0)));
  const reach = worst || 1;
  const ticks = worst ? [-worst, 0, worst] : [0];
  look.yaxis.domain = [0.32, 1];
  look.xaxis.anchor = "y2";
  look.yaxis2 = axis({
    domain: [0, 0.24],
    range: [-1.15 * reach, 1.15 * reach],
    fixedrange: true,
    tickvals: ticks,
    ticktext: ticks.map((tick) => (tick ? tick.toExponential(1) : "0")),
  });
  return [[...references, ...traces, ...errors], look];
}

// Each unit has an axis of its own.
function overlayFigure(chosen) {
  const units = [...new Set(chosen.map(([chart]) => chart.unit))];
  const look = layout({ showlegend: true });
  units.forEach((unit, k) => {
    const beside = { overlaying: "y", side: k % 2 ? "right" : "left", anchor: k > 1 ? "free" : "x", autoshift: true, showgrid: false, zeroline: false, tickmode: "auto" };
    look[k ? `yaxis${k + 1}` : "yaxis"] = axis({ title: { text: plain(unit), standoff: 2 }, ...(k && beside) });
  });
  let count = 0;
  const traces = chosen.flatMap(([chart, members]) => {
    const lines = chosenLines(chart, members);
    const isFew = lines.drawn.length <= 6;
    for (const entry of lines.drawn) entry.colour = COLOURS[(isFew ? count++ : count) % COLOURS.length];
    count += !isFew;
    const found = valueTraces(lines, { yaxis: `y${units.indexOf(chart.unit) + 1}` });
    for (const each of found.slice(isFew ? -lines.drawn.length : -1)) each.showlegend = true;
    return found;
  });
  if (traces.length > 10) look.hovermode = "closest";
  return [traces, look];
}

function stepFigure() {
  const line = { color: RED, width: 0.6 };
  const shapes = data.events.map((t) => ({ type: "line", x0: t, x1: t, y0: 0, y1: 0.05, yref: "paper", line }));
  const [x, y] = data.steps.map(unpacked);
  return [[trace("step", y, { color: COLOURS[0], width: 1.2 }, { x })], layout({ yaxis: axis({ type: "log", exponentformat: "power" }), shapes })];
}
