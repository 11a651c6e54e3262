// Draws the boxes that folding leaves in view. A box with a path is a component or one of its
// parts; the others only gather boxes.
const FIRST_BOXES = 16;
const MOST_BOXES = 300;
const TINTS = ["#e3eefc", "#e2f4e8", "#fdf0d9", "#f0e7fa", "#dff3f5", "#fbe7ee"];

function drawDiagram(card, { boxes, lines }) {
  const picture = card.querySelector("svg");
  boxes.forEach((box) => Object.assign(box, { children: [], isOpen: false, parent: boxes[box.parent] }));
  boxes.forEach((box) => box.parent?.children.push(box));
  const roots = boxes.filter((box) => !box.parent);
  const inView = (box) => (box.isOpen ? box.children.flatMap(inView) : [box]);
  const pathsOf = (box) => (box.path ? [box.path] : box.children.flatMap(pathsOf));
  const fedOf = (box) => (box.path ? [box.fed].filter(Boolean) : box.children.flatMap(fedOf));
  const short = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const titleOf = (box) => box.path || (box.parent ? `${titleOf(box.parent)} › ${box.name}` : box.name);
  const count = () => roots.flatMap(inView).length;
  // A box that holds only one, such as a battery's cells, is not worth a step of its own.
  const innermost = (box) => (box.children.length === 1 && !box.children[0].path ? box.children[0] : box);
  const outermost = (box) => (box.parent && innermost(box.parent) === box ? box.parent : box);
  const canOpen = (box, most, now = count()) => box.children.length > 0 && now - 1 + innermost(box).children.length <= most;

  function setOpen(box, isOpen) {
    box.isOpen = innermost(box).isOpen = isOpen;
  }

  function shownFor(box) {
    const outer = box.parent && shownFor(box.parent);
    return outer && !outer.isOpen ? outer : box;
  }

  // A chain holds a port, then the port of the part that serves it, and so on inward.
  function endOf(chain) {
    const [number, port] = chain.find(([k]) => !shownFor(boxes[k]).isOpen) ?? chain.at(-1);
    const box = shownFor(boxes[number]);
    return { box, label: box === boxes[number] ? port : `${boxes[number].name}.${port}`, title: `${boxes[number].path}.${port}` };
  }

  // Lines of one kind and direction between the same two boxes are drawn as one.
  function linesInView() {
    const bundles = new Map();
    const numbers = new Map(boxes.map((box, k) => [box, k]));
    for (const [first, second, kind, node] of lines) {
      const ends = [endOf(first), endOf(second)];
      if (ends[0].box === ends[1].box) continue;
      const pair = ends.map((end) => numbers.get(end.box));
      const key = `${kind} ${kind === "Signal" ? pair : pair.sort()}`;
      if (node) [ends[0].label, ends[1].label] = [`node ${node}`, ""];
      if (!bundles.has(key)) bundles.set(key, { kind, ends, titles: [] });
      bundles.get(key).titles.push(ends.map((end) => end.title).join(kind === "Signal" ? " → " : " – "));
    }
    return [...bundles.values()];
  }

  function add(parent, tag, attributes, text = "") {
    const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  }

  function addButton(parent, name, label, act) {
    const button = add(parent, "g", { class: name, role: "button", tabindex: 0, "aria-label": label });
    add(button, "title", {}, label);
    button.addEventListener("click", act);
    button.addEventListener("keydown", (event) => event.key === "Enter" && act());
    return button;
  }

  function drawLine(layer, { kind, ends, titles }) {
    const group = add(layer, "g", { class: kind });
    add(group, "title", {}, titles.slice(0, 30).join("\n"));
    add(group, "path", { class: "line", d: curve(ends) });
    const labels = titles.length > 1 ? [`${titles.length} ${kind === "Signal" ? "signals" : "lines"}`, ""] : ends.map((end) => end.label);
    // Both labels go above the line if they fit. One below could be taken for the next line's.
    const drop = labels.join("").length <= 13 ? -5 : 12;
    ends.forEach(({ x, y, side, sharing }, k) => {
      const place = { x: x + 5 * side, y: y + (side > 0 || sharing > 1 ? -5 : drop), "text-anchor": side > 0 ? "start" : "end" };
      if (sharing <= 3) add(group, "text", { class: "port", ...place }, short(labels[k], 12));
    });
  }

  function drawBox(layer, box, { x, y }, tint, boxCount) {
    const group = add(layer, "g", { transform: `translate(${x},${y})` });
    const [middle, shape] = [BOX.width / 2, { ...BOX, rx: 7 }];
    const within = box.parent && outermost(box.parent);
    if (tint) group.style.setProperty("--fill", tint);
    const isFolded = !box.isOpen && box.children.length > 0;
    if (isFolded) add(group, "rect", { ...shape, x: 4, y: 4, class: "behind" });
    const label = titleOf(box);
    const button = addButton(group, "box", `Show the signals of ${label}`, () => showSignalsOf(label, pathsOf(box)));
    add(button, "rect", shape);
    if (within) add(button, "text", { class: "within", x: middle, y: 12 }, short(titleOf(within), 26));
    add(button, "text", { class: "name", x: middle, y: within ? 28 : 22 }, short(box.name, 17));
    add(button, "text", { class: "model", x: middle, y: within ? 43 : 39 }, short(box.model, 22));
    const fed = fedOf(box);
    if (fed.length) {
      const arrow = add(group, "g", { class: "Signal" });
      add(arrow, "path", { class: "line", d: `M${middle},-17 V0` });
      add(arrow, "text", { class: "model", x: middle, y: -22 }, fed.length > 1 ? "driven inputs" : short(fed[0], 26));
    }
    if (isFolded && canOpen(box, MOST_BOXES, boxCount)) {
      const fold = addButton(group, "fold", `Unfold ${label}`, () => change(box, true));
      add(fold, "circle", { cx: BOX.width - 14, cy: 0, r: 9 });
      add(fold, "path", { d: `M${BOX.width - 19},0 h10 m-5,-5 v10` });
    }
  }

  function change(box, isOpen) {
    setOpen(box, isOpen);
    render();
  }

  function render() {
    const bundles = linesInView();
    // An open component stays as a box too, if a line ends on its own equations.
    const shown = [...new Set([...roots.flatMap(inView), ...bundles.flatMap(({ ends }) => ends.map((end) => end.box))])];
    const room = card.clientWidth - 30;
    const places = placeBoxes(shown, bundles, Math.min(Math.max(Math.floor(room / (0.8 * GRID.column)), 2), 5));
    placeEnds(bundles, places);
    const open = boxes.filter((box) => box.isOpen && shownFor(box) === box && outermost(box) === box);
    const tintOf = (box) => box && TINTS[open.indexOf(outermost(box)) % TINTS.length];
    const layer = picture.lastElementChild;
    layer.replaceChildren();
    bundles.forEach((bundle) => drawLine(layer, bundle));
    shown.forEach((box) => drawBox(layer, box, places.get(box), tintOf(box.isOpen ? box : box.parent), shown.length));
    const width = Math.max(...[...places.values()].map(({ x }) => x)) + BOX.width + GRID.side;
    const height = Math.max(...[...places.values()].map(({ y }) => y)) + BOX.height + GRID.top / 2;
    picture.setAttribute("viewBox", `0 0 ${width} ${height}`);
    Object.assign(picture.style, { maxWidth: `${1.1 * width}px`, minWidth: `${0.65 * width}px` });

    const [folds, legend] = [card.querySelector(".folds"), card.querySelector(".legend")];
    folds.replaceChildren(`Click a box for its signals${card.querySelector(".fold") ? ", and + to unfold it" : ""}.`);
    for (const box of open) {
      const button = add(folds, "button", { type: "button", style: `--fill: ${tintOf(box)}` }, `Fold ${titleOf(box)}`);
      button.addEventListener("click", () => change(box, false));
    }
    legend.replaceChildren();
    for (const kind of new Set(bundles.map((bundle) => bundle.kind))) add(legend, "span", { class: kind }, kind);
  }

  if (roots.length > MOST_BOXES) return card.replaceChildren(`${roots.length} components and groups: too many to draw.`);
  // The smallest unfold first, while the diagram stays small. What was written as one class stays one box.
  for (;;) {
    const able = roots.flatMap(inView).filter((box) => !box.path && canOpen(box, FIRST_BOXES));
    if (!able.length) break;
    setOpen(able.reduce((a, b) => (b.children.length < a.children.length ? b : a)), true);
  }
  render();
  addEventListener("resize", render);
}

if (data.diagram) drawDiagram(byId("diagram"), data.diagram);
