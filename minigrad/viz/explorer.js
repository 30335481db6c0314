// The explorer's page. It plays back a scene (see scene.py) and works out no gradient of its own.
// Only the picture, which Python has escaped, is parsed as markup: all other text goes in as text.

const PLAY_MS = 1100; // for one step; long computations play faster
const READABLE = 0.62; // the least scale at which the picture opens
const MARGIN = 12; // pixels around it

/** An element: h("div.row.wide", {title: "..."}, ...children). Children that are null or false are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// Numbers and arrays

const rounding = { maximumSignificantDigits: 4, roundingMode: "halfEven", useGrouping: false };
const plain = new Intl.NumberFormat("en", rounding);
const scientific = new Intl.NumberFormat("en", { ...rounding, maximumSignificantDigits: 3, notation: "scientific" });

function number(value) {
  const size = Math.abs(value);
  let text;
  if (!Number.isFinite(value)) text = String(value).replace("Infinity", "inf");
  else if (size === 0 || (size >= 1e4 && size < 1e6)) text = String(Math.round(value));
  else text = (size < 1e-4 || size >= 1e6 ? scientific : plain).format(value);
  return text.replace("E", "e").replaceAll("-", "−");
}

const product = (shape) => shape.reduce((total, length) => total * length, 1);
const tuple = (items) => `(${items.join(", ")}${items.length === 1 ? "," : ""})`;
const ravel = (index, shape) => index.reduce((flat, place, dim) => flat * shape[dim] + place, 0);
const unravel = (flat, shape) => shape.map((length, dim) => Math.floor(flat / product(shape.slice(dim + 1))) % length);
const subscript = (flat, shape) => (shape.length ? `[${unravel(flat, shape).join(", ")}]` : "");
const unpack = (text, Type = Float64Array) => new Type(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const cellsOf = (array) => unpack(array.cells, array.dtype === "float32" ? Float32Array : Float64Array);

/** An array as shaded cells: with numbers if they fit, or else as a heat map. Each cell knows its flat index. */
function grid(array, tone, onPick) {
  if (!array) return h(".note", "none");
  const { shape, corner, dtype } = array;
  const values = cellsOf(array);
  if (!values.length) return h(".empty", `no elements: ${tuple(shape)}`);
  const largest = Math.max(0, ...values.filter(Number.isFinite).map(Math.abs)) || 1;
  const [height, width] = [1, 1, ...corner].slice(-2);
  const heat = values.length > 64 || (width > 8 && height > 1);
  const across = height === 1 ? Math.min(width, heat ? 32 : 8) : width;
  const text = (value) => (dtype === "bool" ? (value ? "True" : "False") : /int/.test(dtype) ? String(value) : number(value));

  const matrices = [];
  values.forEach((value, place) => {
    const flat = ravel(unravel(place, corner), shape);
    if (place % (height * width) === 0) {
      matrices.push(h(".matrix", { title: shape.length > 2 ? `[${unravel(flat, shape).slice(0, -2)}]` : "" }));
      matrices.at(-1).style.setProperty("--across", across);
    }
    const exact = dtype === "float32" ? Number(value.toPrecision(7)) : value;
    const cell = h("span.cell", { title: `${subscript(flat, shape)} = ${exact}` }, !heat && text(value));
    cell.dataset.cell = flat;
    cell.style.setProperty("--strength", Number.isFinite(value) ? Math.abs(value) / largest : 1);
    cell.classList.add(!Number.isFinite(value) ? "bad" : value < 0 ? "negative" : value ? "positive" : "zero");
    if (onPick) cell.onclick = () => onPick(flat);
    matrices.at(-1).append(cell);
  });
  const part = values.length < product(shape) && `first ${corner.join(" × ")} of ${shape.join(" × ")}`;
  const caption = [part, (heat || part) && array.about].filter(Boolean).join("; ");
  const classes = `.grid.${tone}${heat ? ".heat" : ""}${onPick ? ".pickable" : ""}`;
  return h(classes, h(".matrices", matrices), caption && h(".note", caption));
}

function light(parent, cells, how) {
  for (const cell of parent?.querySelectorAll("[data-cell]") ?? []) {
    cell.classList.toggle(how, cells.includes(Number(cell.dataset.cell)));
  }
}

const figure = (role, caption, content) => h(`figure.${role}`, h("figcaption", caption), content);
const sign = (text) => h(".sign", text);
const stage = (title, ...content) => h("section", h("h4", title), content);
const icon = (path) => `<svg viewBox="0 0 16 16"><path d="${path}"/></svg>`;
const ICONS = {
  first: icon("M3 3h2v10H3zM13 3v10L6 8z"),
  last: icon("M11 3h2v10h-2zM3 3v10l7-5z"),
  play: icon("M4 2.5v11L13 8z"),
  pause: icon("M4 3h3v10H4zM9 3h3v10H9z"),
};

/** The picture in its window, to pan and zoom. */
class Viewport {
  constructor() {
    this.sheet = h(".sheet");
    const button = (text, title, onclick) => h("button", { title, ariaLabel: title, onclick }, text);
    this.buttons = h(
      ".zoom",
      button("+", "Zoom in", () => this.zoom(1.25)),
      button("−", "Zoom out", () => this.zoom(0.8)),
      button("Fit", "Fit the whole graph", () => this.fit()),
    );
    this.element = h(".viewport", this.sheet);
    this.element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.element.onpointerdown = (event) => (this.grip = { x: event.clientX, y: event.clientY, from: this.camera });
    this.element.onpointermove = (event) => this.onDrag(event);
    this.element.onpointerup = this.element.onpointercancel = () => {
      this.grip = null;
      this.element.classList.remove("dragging");
    };
    this.camera = { x: 0, y: 0, scale: 1 };
  }

  show(svgText) {
    this.sheet.innerHTML = svgText;
    this.svg = this.sheet.querySelector("svg");
    const { width, height } = this.svg.viewBox.baseVal;
    this.size = { width: width * 1.25, height: height * 1.25 }; // Graphviz measures in points
    this.svg.style.cssText = `width:${this.size.width}px;height:${this.size.height}px`;
  }

  move(camera) {
    this.camera = camera;
    this.sheet.style.transform = `translate(${camera.x}px, ${camera.y}px) scale(${camera.scale})`;
  }

  fit(least = 0) {
    const { clientWidth, clientHeight } = this.element;
    const { width, height } = this.size;
    const scale = Math.max(least, Math.min(1, (clientWidth - MARGIN) / width, (clientHeight - MARGIN) / height));
    this.move({ x: (clientWidth - width * scale) / 2, y: (clientHeight - height * scale) / 2, scale });
  }

  zoom(factor, atX = this.element.clientWidth / 2, atY = this.element.clientHeight / 2) {
    const { x, y, scale } = this.camera;
    const by = Math.min(4, Math.max(0.03, scale * factor)) / scale;
    this.move({ x: atX - (atX - x) * by, y: atY - (atY - y) * by, scale: scale * by });
  }

  /** Pan no further than it takes to have the elements in sight. If they cannot all be, the last one is. */
  reveal(elements) {
    let { x, y, scale } = this.camera;
    const sheet = this.svg.getBoundingClientRect(); // which may be gliding, so only proportions are used
    if (!sheet.width) return;
    const ratio = (this.size.width * scale) / sheet.width;
    const within = (offset, start, end, room) =>
      offset + start * ratio >= 0 && offset + end * ratio <= room
        ? offset
        : Math.max(16 - start * ratio, Math.min(offset, room - 16 - end * ratio));
    for (const box of elements.filter(Boolean).map((element) => element.getBoundingClientRect())) {
      x = within(x, box.left - sheet.left, box.right - sheet.left, this.element.clientWidth);
      y = within(y, box.top - sheet.top, box.bottom - sheet.top, this.element.clientHeight);
    }
    this.move({ x, y, scale });
  }

  onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return; // the wheel alone scrolls the notebook; a pinch sets ctrlKey
    event.preventDefault();
    const box = this.element.getBoundingClientRect();
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120);
    this.zoom(factor, event.clientX - box.left, event.clientY - box.top);
  }

  onDrag(event) {
    if (!this.grip || !event.buttons) return;
    const { x, y, from } = this.grip;
    const [right, down] = [event.clientX - x, event.clientY - y];
    if (Math.hypot(right, down) < 5 && !this.element.hasPointerCapture(event.pointerId)) return;
    this.element.setPointerCapture(event.pointerId); // so the drag does not end in a click on a box
    this.element.classList.add("dragging");
    this.move({ x: from.x + right, y: from.y + down, scale: from.scale });
  }
}

class Explorer {
  /** `ask(question)` promises an answer from Python, or from those saved with the page. */
  constructor(parent, css, ask, onStep = () => {}) {
    Object.assign(this, { ask, onStep, step: 0, selected: null });
    const button = (name, title, onclick, label) =>
      h(`button.${name}`, { title, ariaLabel: title, onclick, ...(label ? {} : { innerHTML: ICONS[name] }) }, label);
    this.buttons = {
      first: button("first", "First step (Home)", () => this.jump(0)),
      back: button("back", "Back (←)", () => this.jump(this.step - 1), "Back"),
      next: button("next", "Next (→)", () => this.jump(this.step + 1), "Next"),
      last: button("last", "Last step (End)", () => this.jump(Infinity)),
      play: button("play", "Play or pause (Space)", () => this.play(!this.timer)),
    };
    this.scrubber = h("input", { type: "range", ariaLabel: "Step", oninput: () => this.jump(+this.scrubber.value) });
    this.status = h(".status");
    this.viewport = new Viewport();
    this.refold = h("button", { onclick: () => this.toggleFold("folds ") }, "Reset folds");
    this.viewport.buttons.append(this.refold);
    this.panel = h(".panel", { ariaLive: "polite" });
    this.notes = h(".notes");
    const toolbar = h(".toolbar", Object.values(this.buttons), this.scrubber, this.status, this.viewport.buttons);
    this.frame = h(".frame", toolbar, h(".body", this.viewport.element, this.panel), this.notes);

    // A shadow root keeps the notebook's styles and ids, and those of other explorers, apart from this one's.
    this.host = h(".mg-explorer", { tabIndex: 0, onkeydown: (event) => this.onKey(event) });
    this.host.dataset.lmSuppressShortcuts = "true";
    this.host.attachShadow({ mode: "open" }).append(h("style", css), this.frame);
    this.frame.onclick = () => this.host.shadowRoot.activeElement || this.host.focus({ preventScroll: true });
    this.frame.addEventListener("transitionend", (event) => event.target === this.frame && this.matchTheme());
    this.resizes = new ResizeObserver(() => this.onResize());
    this.resizes.observe(this.host);
    parent.append(this.host);
  }

  /** Every notebook has its own way to say that it is dark, but in all of them the text is then light. */
  matchTheme() {
    const [red, green, blue] = getComputedStyle(this.frame).color.match(/[\d.]+/g)?.map(Number) ?? [];
    this.frame.classList.toggle("dark", red + green + blue > 420);
  }

  onResize() {
    if (!this.host.clientWidth || this.host.clientWidth === this.width) return;
    this.width = this.host.clientWidth;
    this.matchTheme();
    this.arrange(this.inFocus);
  }

  /** Put the panel beside a tall picture or under a wide one, and frame the picture. */
  arrange(focus) {
    const { width, height } = this.viewport.size;
    const under = this.width < 640 || Math.min(this.width / width, 380 / height) > Math.min(1, (0.6 * this.width) / width, 620 / height);
    const needed = height * Math.min(1, (this.width * (under ? 1 : 0.6)) / width);
    this.frame.classList.toggle("under", under);
    this.frame.style.setProperty("--picture-height", `${needed + 2 * MARGIN}px`);
    this.viewport.fit(READABLE);
    this.viewport.reveal([this.boxOf(this.steps[1].vertex), ...focus]);
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key !== "+")) return;
    const action = {
      ArrowRight: () => this.jump(this.step + 1),
      ArrowLeft: () => this.jump(this.step - 1),
      Home: () => this.jump(0),
      End: () => this.jump(Infinity),
      " ": () => this.play(!this.timer),
      Escape: () => this.select(null),
      "+": () => this.viewport.zoom(1.25),
      "=": () => this.viewport.zoom(1.25),
      "-": () => this.viewport.zoom(0.8),
      0: () => this.viewport.fit(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  close() {
    this.play(false);
    this.resizes.disconnect();
  }

  // What is shown: a scene, a picture of it, a step, and perhaps a selected tensor

  load(scene) {
    Object.assign(this, { scene, vertices: scene.vertices, steps: scene.steps, answers: new Map() });
    this.made = new Map(); // for each vertex, the step that computes it,
    this.arrivals = new Map(Object.keys(scene.vertices).map((id) => [id, []])); // and those that bring its gradient
    scene.steps.forEach(({ kind, vertex }, place) => {
      if (kind === "forward") this.made.set(vertex, place);
      else if (vertex) this.arrivals.get(vertex).push(place);
    });
    this.scrubber.max = scene.steps.length - 1;
    this.scrubber.style.setProperty("--turn", `${(100 * (this.made.size + 0.5)) / this.scrubber.max}%`);
    this.step = Math.min(this.step, scene.steps.length - 1);
    if (!this.vertices[this.selected?.id]) this.selected = null;
    this.showPicture(scene.picture);
  }

  answer(question) {
    if (!this.answers.has(question)) this.answers.set(question, this.ask(question));
    return this.answers.get(question);
  }

  say(message) {
    this.notes.replaceChildren(...this.scene.notes.map((note) => h("p", note)), message ? h("p.problem", message) : "");
  }

  showPicture(picture) {
    this.picture = picture;
    this.viewport.show(picture.svg);
    this.drawn = new Map([...this.viewport.svg.querySelectorAll("[id]")].map((element) => [element.id, element]));
    for (const title of this.viewport.svg.querySelectorAll("title")) title.remove();
    for (const link of this.viewport.svg.querySelectorAll("a")) link.replaceWith(...link.childNodes);
    for (const [id, element] of this.drawn) {
      const [, head, part, cell] = id.match(/^a_(.+)-(value|grad|sum)(?:-(\d+))?$/) ?? [];
      if (cell) element.dataset.cell = cell;
      else if (head) element.classList.add(part);
    }
    for (const [id, { head }] of Object.entries(picture.boxes)) {
      this.drawn.get(id).onclick = ({ target }) => this.select(head, target.closest("[data-cell]")?.dataset.cell);
    }
    for (const fold of this.viewport.svg.querySelectorAll(".fold")) {
      fold.onclick = () => this.toggleFold(picture.folds[fold.id], fold.id);
    }
    this.refold.hidden = !picture.refolded;
    this.say();
    this.render();
  }

  async toggleFold(question, key) {
    const answer = await this.ask(question);
    if (answer.error) return this.say(answer.error);
    const focus = this.picture.boxes[key]?.first ?? this.steps[this.step].vertex;
    this.load({ ...this.scene, ...answer });
    this.arrange([this.boxOf(focus), this.drawn.get(key)]);
  }

  goTo(step) {
    this.step = Math.max(0, Math.min(this.steps.length - 1, step));
    this.selected = null;
    this.render();
    this.viewport.reveal(this.inFocus);
  }

  /** A move that the user made. */
  jump(step, playing = false) {
    if (!playing) this.play(false);
    this.goTo(step);
    this.onStep(this.step);
  }

  play(wanted) {
    const last = this.steps.length - 1;
    const advance = () => this.jump(this.step < last ? this.step + 1 : 0, this.step !== last - 1);
    clearInterval(this.timer);
    this.timer = wanted ? setInterval(advance, Math.max(60, Math.min(PLAY_MS, 60_000 / last))) : null;
    this.buttons.play.innerHTML = wanted ? ICONS.pause : ICONS.play;
    if (wanted) advance();
  }

  select(id, cell) {
    this.play(false);
    this.selected = id && { id, cell: cell === undefined ? null : Number(cell) };
    this.render();
  }

  render() {
    const step = this.steps[this.step];
    const [forwards, last] = [this.made.size, this.steps.length - 1];
    const backward = this.step > forwards;
    this.frame.classList.toggle("backward", backward);
    this.scrubber.value = this.step;
    const place = backward ? `Backward ${this.step - forwards} of ${last - forwards - 1}` : `Forward ${this.step} of ${forwards}`;
    this.status.textContent = { start: "Inputs", end: "Done" }[step.kind] ?? place;
    for (const name of ["first", "back"]) this.buttons[name].ariaDisabled = this.step === 0;
    for (const name of ["next", "last"]) this.buttons[name].ariaDisabled = this.step === last;
    this.paint(step);
    const card = this.selected ? this.tensorCard(this.selected) : this[`${step.kind}Card`](step);
    this.panel.replaceChildren(h(".card", card));
  }

  boxOf(id) {
    return this.drawn.get(this.picture.boxOf[id]);
  }

  /** Show in the picture only what is known by this step, and mark where the step takes place. */
  paint(step) {
    const reached = (place) => (place ?? 0) <= this.step;
    for (const [id, { first, head }] of Object.entries(this.picture.boxes)) {
      const arrivals = this.arrivals.get(head) ?? [];
      const { classList } = this.drawn.get(id);
      classList.toggle("ahead", !reached(this.made.get(first)));
      classList.toggle("no-value", !reached(this.made.get(head)));
      classList.toggle("no-grad", !reached(arrivals.at(-1) ?? this.steps.length - 1));
    }
    const [used, sent] = [new Set(), new Set()];
    for (const { kind, vertex, edge } of this.steps.slice(0, this.step + 1)) {
      if (kind === "backward") sent.add(this.picture.linkOf[edge]);
      if (kind === "forward") for (const input of this.vertices[vertex].inputs) used.add(this.picture.linkOf[input.edge]);
    }
    for (const link of this.viewport.svg.querySelectorAll(".edge")) {
      link.classList.toggle("ahead", !used.has(link.id) && this.step <= this.made.size);
      link.classList.toggle("no-rule", !sent.has(link.id) && step.kind !== "end");
    }

    const inputs = step.kind === "forward" ? this.vertices[step.vertex].inputs : [];
    const links = [step, ...inputs].map(({ edge }) => this.drawn.get(this.picture.linkOf[edge]));
    this.inFocus = [this.boxOf(step.from), this.boxOf(step.vertex)];
    for (const element of this.viewport.svg.querySelectorAll(".now, .selected, .lit, .picked")) {
      element.classList.remove("now", "selected", "lit", "picked");
    }
    for (const element of [...this.inFocus, ...links]) element?.classList.add("now");
    this.boxOf(this.selected?.id)?.classList.add("selected");
  }

  // The panel

  grid(place, tone, onPick) {
    return grid(this.scene.arrays[place], tone, onPick);
  }

  name(id) {
    return h("button.name", { title: "Inspect this tensor", onclick: () => this.select(id) }, this.vertices[id].label);
  }

  equation(id) {
    const { formula } = this.vertices[id];
    return h("h3", this.name(id), formula && ` = ${formula}`);
  }

  gradientOf(id) {
    const { label } = this.vertices[id];
    return this.scene.objective ? `∂${this.scene.objective}/∂${label}` : `gradient of ${label}`;
  }

  valueFigure(id, place = this.vertices[id].value) {
    const { requiresGrad, shape } = this.vertices[id];
    const caption = [this.name(id), shape.length > 0 && ` ${tuple(shape)}`];
    return figure("operand", caption, this.grid(place, requiresGrad ? "value" : "constant"));
  }

  sourceLine(id) {
    const { source } = this.vertices[id];
    return source && h(".source", source.text && h("code", source.text), h(".note", source.place));
  }

  /** The first few tensors of some kinds. */
  some(kinds, show) {
    const ids = Object.keys(this.vertices).filter((id) => kinds.includes(this.vertices[id].kind));
    return [h(".row", ids.slice(0, 8).map(show)), ids.length > 8 && h(".note", `and ${ids.length - 8} more`)];
  }

  startCard() {
    return [
      h("header", h("h3.words", "Watch the gradient being computed")),
      h(
        ".advice",
        h("p", "Press ", h("b", "Next"), " or ", h("kbd", "→"), " to run one op at a time, forward and then backward."),
        h("p.note", "Click a box to inspect it. Drag to pan, and pinch or Ctrl-scroll to zoom."),
        Object.keys(this.picture.folds).length > 0 && h("p.note", "Click a module or a loop to open or close it."),
      ),
      stage("Inputs", this.some(["leaf", "constant"], (id) => this.valueFigure(id))),
    ];
  }

  forwardCard({ vertex: id }) {
    const { inputs, saved, value } = this.vertices[id];
    const distinct = [...new Map(inputs.map((input) => [input.id, input.value]))];
    return [
      h("header", this.equation(id), this.sourceLine(id)),
      distinct.length > 0 && stage("Reads", h(".row", distinct.slice(0, 8).map((input) => this.valueFigure(...input)))),
      value !== null && stage("Gives", h(".result", this.valueFigure(id))),
      saved?.length > 0 && stage("Saves for backward", h(".names", saved.map((each) => this.name(each)))),
    ];
  }

  seedCard({ vertex: id, total }) {
    const ones = cellsOf(this.scene.arrays[total]).every((value) => value === 1);
    let why = "This is the gradient that your backward() brought here.";
    if (ones) why = "With several results, ones give the gradients of their sum.";
    if (this.scene.objective) why = [this.name(id), " changes with itself at a rate of 1."];
    return [
      h("header", h("h3.words", "Backward starts at ", this.name(id)), h("p", why)),
      figure("total", this.gradientOf(id), this.grid(total, "gradient")),
    ];
  }

  backwardCard(step) {
    const { from, vertex: to, broadcast, nth, parts } = step;
    const trace = h(".trace");
    const incoming = figure("incoming", `g = ${this.gradientOf(from)}`, this.grid(this.vertices[from].grad, "gradient"));
    const unsummed = broadcast?.unsummed != null && figure("unsummed", tuple(broadcast.shape), this.grid(broadcast.unsummed, "gradient"));
    const pick = async (cell) => {
      this.play(false);
      this.paint(step);
      this.lightBoth(to, part, [cell], "picked");
      if (unsummed) light(unsummed, stretchedFrom(cell, this.vertices[to].shape, this.scene.arrays[broadcast.unsummed]), "lit");
      trace.replaceChildren(await this.trace(step, cell, incoming));
    };
    const caption = parts > 1 ? `part ${nth} of ${parts}` : this.gradientOf(to);
    const part = figure("part", caption, this.grid(step.part, "gradient", pick));
    const hasCells = product(this.vertices[to].shape) > 1 || product(this.vertices[from].shape) > 1;
    const dims = broadcast && `${broadcast.dims.length > 1 ? "dims" : "dim"} ${broadcast.dims.join(", ")}`;
    return [
      h("header", this.equation(from), h("p.note", "sends gradient back to ", this.name(to))),
      stage("Incoming gradient", incoming),
      stage(
        "Rule",
        h("code.rule", step.rule),
        step.arithmetic && h("code.arithmetic", step.arithmetic),
        step.reads.length > 0 && h(".row", step.reads.slice(0, 8).map((read) => this.valueFigure(...read))),
      ),
      step.part !== null && stage(
        "Contribution",
        broadcast && h("p.broadcast", this.name(to), ` was broadcast to ${tuple(broadcast.shape)}, so sum over ${dims}.`),
        h(".row", unsummed && [unsummed, sign("Σ →")], part),
        trace,
        hasCells && h("p.note.hint", "Click a cell to see where it came from."),
        hasCells && this.jacobian(step),
      ),
      parts > 1 && step.part !== null && this.runningSum(step),
    ];
  }

  runningSum({ vertex: id, before, part, total, nth, parts }) {
    const done = nth === parts;
    const shown = (role, caption, place) => figure(role, caption, this.grid(place, "gradient"));
    return stage(
      "Running sum",
      h("p", this.name(id), ` was used ${parts === 2 ? "twice" : `${parts} times`}, so its parts add up. `, !done && `${parts - nth} still to come.`),
      h(
        ".row",
        before !== null && [shown("before", "so far", before), sign("+"), shown("added", `part ${nth}`, part), sign("=")],
        shown("total", done ? this.gradientOf(id) : "so far", total),
      ),
    );
  }

  endCard() {
    if (!this.steps.some(({ kind }) => kind === "seed")) return h("h3.words", "Forward is done");
    const show = (id) => figure("total", this.gradientOf(id), this.grid(this.vertices[id].grad, "gradient", (cell) => this.select(id, cell)));
    return [
      h("header", h("h3.words", "Backward is done"), h("p", "This is what backward() adds to each leaf's .grad.")),
      stage("Gradients", this.some(["leaf"], show), h("p.note", "Click a cell to see where it came from.")),
    ];
  }

  tensorCard({ id, cell }) {
    const vertex = this.vertices[id];
    const { shape, strides, saved, grad } = vertex;
    const savedNames = saved?.length ? h(".names", saved.map((each) => this.name(each))) : "no tensor";
    const facts = {
      shape: `${tuple(shape)}, ${vertex.dtype}`,
      strides: `${strides ? tuple(strides) : "not kept"}${vertex.isView ? ", a view that shares its input's memory" : ""}`,
      saved: vertex.kind === "op" && vertex.requiresGrad && (saved ? savedNames : "what its forward put in ctx"),
      kind: vertex.requiresGrad ? vertex.kind === "leaf" && "a leaf that requires grad" : "needs no gradient",
      since: vertex.changed && "overwritten; this is the value that was used",
    };
    const gradient = figure("total", this.gradientOf(id), this.grid(grad, "gradient", (picked) => this.select(id, picked)));
    if (cell !== null) this.lightBoth(id, gradient, [cell], "picked");
    const flows = this.arrivals.get(id).map((place) => this.steps[place]).filter((step) => step.edge);
    return [
      h("button.close", { title: "Back to the step (Esc)", onclick: () => this.select(null) }, "×"),
      h("header", this.equation(id), this.sourceLine(id)),
      h("dl", Object.entries(facts).map(([term, fact]) => fact && [h("dt", term), h(`dd.${term}`, fact)])),
      h(
        ".arrays",
        h(".row", figure("own", "value", this.grid(vertex.value, "value")), vertex.requiresGrad && gradient),
        flows.length > 0 && cell === null && h("p.note", "Click a cell of the gradient to see where it came from."),
      ),
      flows.slice(0, 8).map((step) => this.origin(step, cell)),
      flows.length > 8 && h("p.note", `and ${flows.length - 8} more parts`),
    ];
  }

  /** One part of a tensor's gradient, and with a `cell`, how that cell of it arose. */
  origin(step, cell) {
    const { label, formula, grad } = this.vertices[step.from];
    const incoming = figure("incoming", `g = ${this.gradientOf(step.from)}`, this.grid(grad, "gradient", (picked) => this.select(step.from, picked)));
    const trace = h(".trace");
    if (cell !== null) this.trace(step, cell, incoming).then((terms) => trace.append(terms));
    const heading = h("p", "From ", h("code", `${label} = ${formula}`), " by ", h("code.rule", step.rule));
    return h(".origin", heading, cell !== null && [incoming, trace], this.jacobian(step));
  }

  /** Light cells of a gradient in the panel, and in the picture if it shows that gradient. */
  lightBoth(id, shown, cells, how) {
    light(shown, cells, how);
    if (this.picture.boxes[this.picture.boxOf[id]]?.head === id) light(this.boxOf(id), cells, how);
  }

  /** The entries of an edge's Jacobian: how much of which cell of g goes to which cell of the input. */
  async entries({ edge }) {
    const answer = await this.answer(`jacobian ${edge}`);
    if (answer.error) return answer;
    const [inputs, outputs, weights, grads] = ["inputs", "outputs", "weights", "grads"].map((key) => unpack(answer[key]));
    return Array.from(inputs, (input, at) => ({ input, output: outputs[at], weight: weights[at], grad: grads[at] }));
  }

  /** Light the cells of the incoming gradient that one cell of a contribution came from, and spell out the sum. */
  async trace(step, cell, incoming) {
    const entries = await this.entries(step);
    if (entries.error) return h("p.problem", entries.error);
    const [from, to] = [this.vertices[step.from], this.vertices[step.vertex]];
    const terms = entries.filter(({ input }) => input === cell);
    const where = to.label + subscript(cell, to.shape);
    if (incoming.isConnected) this.lightBoth(step.from, incoming, terms.map(({ output }) => output), "lit");
    if (!terms.length) return h("p", `No cell of ${from.label} changes with ${where}, so it gets 0 from here.`);

    const bracketed = (value) => (value < 0 ? `(${number(value)})` : number(value));
    const times = (weight) => (weight === 1 ? "" : `${bracketed(weight)} × `);
    const sum = (show) => terms.slice(0, 8).map(show).join(" + ") + (terms.length > 8 ? ` + … (${terms.length} terms)` : "");
    const part = this.scene.arrays[step.part];
    const index = unravel(cell, part.shape);
    const inCorner = index.every((place, dim) => place < part.corner[dim]);
    const lines = [
      sum(({ weight, output }) => `${times(weight)}g${subscript(output, from.shape)}`),
      (terms.length > 1 || terms[0].weight !== 1) && `= ${sum(({ weight, grad }) => times(weight) + bracketed(grad))}`,
      inCorner && `= ${number(cellsOf(part)[ravel(index, part.corner)])}`,
    ];
    return h(".terms", h(".note", `${where} gets`), lines.map((line) => line && h("code", line)));
  }

  jacobian(step) {
    const [from, to] = [this.vertices[step.from], this.vertices[step.vertex]];
    const shape = [product(from.shape), product(to.shape)];
    if (Math.max(...shape) > 64 || step.part === null) return null;
    const details = h("details", h("summary", `Jacobian ∂${from.label}/∂${to.label}`));
    const fill = async () => {
      const entries = await this.entries(step);
      if (entries.error) return details.append(h("p.problem", entries.error));
      const matrix = new Float64Array(product(shape));
      for (const { input, output, weight } of entries) matrix[output * shape[1] + input] = weight;
      const cells = btoa(String.fromCharCode(...new Uint8Array(matrix.buffer)));
      details.append(
        grid({ shape, corner: shape, dtype: "float64", cells }, "slope"),
        h("p.note", `A row for each cell of ${from.label}, and a column for each of ${to.label}. `,
          "The rule gives g times this matrix without building it."),
      );
    };
    details.addEventListener("toggle", fill, { once: true });
    return details;
  }
}

/** The cells of a stretched array, as far as it is shown, that a broadcast made from one cell of `shape`. */
function stretchedFrom(cell, shape, { shape: stretched, corner }) {
  const indices = Array.from({ length: product(corner) }, (_, place) => unravel(place, corner));
  const origin = (index) => shape.map((length, dim) => index[stretched.length - shape.length + dim] % length);
  return indices.filter((index) => ravel(origin(index), shape) === cell).map((index) => ravel(index, stretched));
}

/** The entry point of a saved page. */
export function showSaved(parent, { scene, answers, style, step }) {
  const missing = { error: "This page was saved without that. It needs the notebook's running kernel." };
  const explorer = new Explorer(parent, style, async (question) => (question in answers ? JSON.parse(answers[question]) : missing));
  explorer.load(scene);
  explorer.goTo(step);
  explorer.host.focus();
}

export default {
  render({ model, el }) {
    const waiting = new Map();
    const ask = (question) =>
      new Promise((resolve) => {
        const id = `${Math.random()}`; // every view of the widget hears every answer
        waiting.set(id, resolve);
        model.send({ id, question });
      });
    const explorer = new Explorer(el, model.get("_style"), ask, (step) => {
      model.set("step", step);
      model.save_changes();
    });
    model.on("msg:custom", ({ id, answer }) => {
      waiting.get(id)?.(answer);
      waiting.delete(id);
    });
    model.on("change:_scene", () => explorer.load(JSON.parse(model.get("_scene"))));
    model.on("change:_problem", () => explorer.say(model.get("_problem")));
    model.on("change:step", () => model.get("step") !== explorer.step && explorer.goTo(model.get("step")));
    explorer.load(JSON.parse(model.get("_scene")));
    explorer.goTo(model.get("step"));
    return () => explorer.close();
  },
};
