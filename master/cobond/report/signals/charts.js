// Which charts are shown. They are drawn as they come into view, so that hundreds open at once.
const FIRST_CHARTS = 24;
const MOST_OVERLAID = 12;
const byId = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll("figure.signal")];
const drawn = new Set();
const stale = new Set();
// By the number of a chart: the members that the filter leaves, and those in the overlay.
let selected = data.charts.map((chart) => chart.members);
const overlaid = new Map();
// What the names of the signals begin with, for the box that was chosen in the diagram.
let scope = null;
let showsAll = false;
let zoom = null;

function follow(source, change) {
  if (change["xaxis.autorange"]) zoom = null;
  else if ("xaxis.range[0]" in change) zoom = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  else return;
  for (const chart of drawn) {
    // Given as one array, the range does not pass the tests above, so nothing echoes.
    if (chart === source) zoom || Plotly.relayout(chart, { "xaxis.range": [...data.span] });
    else refresh(chart);
  }
}

function figureOf(key) {
  if (key === "steps") return stepFigure();
  if (key === "overlay") return overlayFigure([...overlaid].map(([k, members]) => [data.charts[k], members]));
  return signalFigure(data.charts[key], selected[key]);
}

function draw(chart) {
  if (!chart.offsetParent || (drawn.has(chart) && !stale.delete(chart))) return;
  const [traces, look] = figureOf(chart.dataset.chart);
  look.xaxis.range = [...(zoom ?? data.span)];
  Plotly.react(chart, traces, { ...look, width: chart.clientWidth, height: chart.clientHeight }, { ...config, responsive: false, doubleClick: "autosize" });
  if (!drawn.has(chart)) chart.on("plotly_relayout", (change) => follow(chart, change));
  drawn.add(chart);
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "300px" },
);

// An observer reports at once on what it is newly given.
function refresh(chart) {
  if (drawn.has(chart)) stale.add(chart);
  watcher.unobserve(chart);
  watcher.observe(chart);
}

function wanted() {
  const text = byId("filter").value.trim();
  const pattern = new RegExp(text.replace(/[.+^${}()|[\]\\]/g, "\\$&").replace(/\*+/g, ".*").replaceAll("?", "."), /[A-Z]/.test(text) ? "" : "i");
  const isInScope = (name) => !scope || [...name.matchAll(/\./g)].some((dot) => scope.has(name.slice(0, dot.index)));
  return { isFiltered: Boolean(text || scope), isNamed: (name) => pattern.test(name), isInScope };
}

function select() {
  const { isFiltered, isNamed, isInScope } = wanted();
  const fits = (name) => isNamed(name) && isInScope(name);
  const before = selected;
  selected = data.charts.map((chart) => {
    const members = chart.members.filter((member) => fits(member.name));
    if (members.length) return chart.isFamily ? members : chart.members;
    const belongs = chart.components.some((name) => isInScope(`${name}.`)) && [...chart.aliases, ...chart.members.map((member) => member.name)].some(isNamed);
    return belongs || chart.aliases.some(fits) ? chart.members : [];
  });
  let count = 0;
  cards.forEach((card, k) => {
    count += selected[k].length > 0;
    card.hidden = !selected[k].length || (count > FIRST_CHARTS && !showsAll);
    if (selected[k].length !== before[k].length || selected[k].some((member, n) => member !== before[k][n])) refresh(card.querySelector(".chart"));
  });
  for (const figure of document.querySelectorAll(".mechanism")) figure.hidden = !fits(figure.dataset.name);
  for (const row of document.querySelectorAll("tr.row")) row.hidden = !fits(row.cells[0].textContent);
  Object.assign(byId("more"), { hidden: showsAll || count <= FIRST_CHARTS, textContent: `Show all ${count} charts` });
  byId("together").hidden = !isFiltered || count < 2 || count > MOST_OVERLAID;
  byId("found").textContent = isFiltered ? `${count} of ${cards.length} charts` : "";
  byId("scope").hidden = !scope;
  // The page must not shrink and scroll under the cursor as charts are filtered out.
  byId("section").style.setProperty("--room", isFiltered ? "92vh" : "0");
}

function showSignalsOf(label, paths) {
  scope = new Set(paths);
  byId("scope").textContent = `${label} ×`;
  byId("filter").value = "";
  select();
  byId("signals").scrollIntoView();
}

function showOverlay() {
  cards.forEach((card, k) => card.querySelector(".foot button").setAttribute("aria-pressed", overlaid.has(k)));
  byId("overlay").hidden = !overlaid.size;
  refresh(byId("overlay").querySelector(".chart"));
}

function onClick(element, act, then) {
  element.addEventListener("click", () => {
    act();
    then();
  });
}

cards.forEach((card, k) => onClick(card.querySelector(".foot button"), () => overlaid.delete(k) || overlaid.set(k, selected[k]), showOverlay));
onClick(byId("together"), () => selected.forEach((members, k) => members.length && overlaid.set(k, members)), showOverlay);
onClick(byId("overlay").querySelector("figcaption button"), () => overlaid.clear(), showOverlay);
onClick(byId("scope"), () => (scope = null), select);
onClick(byId("more"), () => (showsAll = true), select);
byId("filter").addEventListener("input", () => {
  select();
  if (byId("signals").getBoundingClientRect().top < 0) byId("signals").scrollIntoView();
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches("a[href^='#signal-']") || !byId(target.hash.slice(1)).hidden) return;
  [scope, showsAll, byId("filter").value] = [null, true, ""];
  select();
});

const charts = [...document.querySelectorAll(".chart")];
select();
charts.forEach(refresh);
let pageWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== pageWidth) drawn.forEach(refresh);
  pageWidth = innerWidth;
});
addEventListener("beforeprint", () => charts.forEach(draw));
