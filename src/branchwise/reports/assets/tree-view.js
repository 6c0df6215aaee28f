// A tree that folds, pans and zooms. Its data comes from reports/views.py, where each node is
// drawn and measured; this file only places the nodes. It depends on nothing else in the page.

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = 20;
const BADGE = { height: 18, gap: 5, perCharacter: 5.6, padding: 16 };
const MOST_UNFOLDED_AT_ONCE = 3000;

function svgElement(name, attributes, parent) {
  const made = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return parent.appendChild(made);
}

// As `arrange` in drawing/tidy.py. Items come after their parents, and each gets its spot.
function arrange(items, spacing) {
  const last = items.at(-1).depth;
  for (const item of items.toReversed()) {
    const own = [item.low, item.high];
    item.shift = 0;
    item.level = spacing.aligns_ends && !item.below.length ? last : item.depth;
    if (!item.below.length) {
      item.contour = Array(item.level - item.depth + 1).fill(own);
      continue;
    }
    const merged = item.below[0].contour;
    for (const child of item.below.slice(1)) {
      const shared = child.contour.slice(0, merged.length);
      child.shift = Math.max(...shared.map(([low], i) => merged[i][1] - low)) + spacing.across;
      child.contour.forEach(([low, high], i) => {
        merged[i] = [merged[i]?.[0] ?? low + child.shift, high + child.shift];
      });
    }
    const middle = item.below.at(-1).shift / 2;
    for (const child of item.below) child.shift -= middle;
    item.contour = [own, ...merged.map(([low, high]) => [low - middle, high - middle])];
  }
  const [before, after, reach] = [0, 1, 2].map(() => Array(last + 1).fill(0));
  for (const item of items) {
    before[item.depth] = Math.max(before[item.depth], item.before);
    after[item.level] = Math.max(after[item.level], item.after);
    reach[item.depth] = Math.max(reach[item.depth], Math.abs(item.shift));
  }
  const starts = [0];
  for (let depth = 0; depth < last; depth++) {
    const gap = Math.min(Math.max(reach[depth + 1] * spacing.slope, spacing.least), spacing.most);
    starts.push(starts[depth] + before[depth] + after[depth] + gap);
  }
  for (const item of items) {
    item.across = item.above ? item.above.across + item.shift : 0;
    item.start = starts[item.depth];
    item.origin = starts[item.level] + before[item.level];
    item.end = item.origin + after[item.level];
  }
}

/** Fills `container`. A click on a node sends a `nodeclick` event from it, with the node's id. */
class TreeView {
  constructor(container, data) {
    const tools = Object.assign(document.createElement("div"), { className: "tools" });
    const actions = [
      ["Unfold more", "Unfold one more level", () => this.unfoldLevel()],
      ["Reset", "Fold as at first", () => this.show(this.data)],
      ["Fit", "Fit the whole tree", () => this.fit()],
      ["−", "Zoom out", () => this.zoom(1 / 1.4)],
      ["+", "Zoom in", () => this.zoom(1.4)],
    ];
    for (const [textContent, title, onclick] of actions) {
      const button = document.createElement("button");
      tools.append(Object.assign(button, { type: "button", textContent, title, onclick }));
      button.setAttribute("aria-label", title);
    }
    container.replaceChildren(tools);
    container.classList.add("tree-view");
    this.container = container;
    const about = "The tree. Arrow keys move it, and plus and minus zoom.";
    this.svg = svgElement("svg", { tabindex: 0, role: "group", "aria-label": about }, container);
    this.canvas = svgElement("g", {}, this.svg);
    this.#listen();
    this.show(data);
  }

  show(data) {
    this.data = data;
    this.children = data.nodes.map(() => []);
    data.nodes.forEach((node, place) => this.children[node.parent]?.push(place));
    this.places = new Map(data.nodes.map((node, place) => [node.id, place]));
    this.opened = new Set(data.nodes.flatMap((node, place) => (node.isOpen ? [place] : [])));
    this.mark([]);
  }

  /** Highlight the nodes with these ids, and unfold the way to them. */
  mark(ids) {
    this.marked = new Set(ids.map((id) => this.places.get(id)).filter((place) => place >= 0));
    this.revealed = new Set([...this.marked].map((place) => this.data.nodes[place].parent));
    this.#draw();
    this.fit();
  }

  toggle(place) {
    const wasOpen = this.#isOpen(place);
    const before = this.#screenPoint(place);
    this.revealed.delete(place);
    this.opened[wasOpen ? "delete" : "add"](place);
    const scale = this.canvas.getScreenCTM().a;
    this.#draw();
    if (this.isFitted && this.svg.getScreenCTM().a > 0.6) return;
    // Keep the node under the pointer, at the size that it was.
    this.zoom(scale / this.canvas.getScreenCTM().a);
    const after = this.#screenPoint(place);
    this.pan(before.x - after.x, before.y - after.y);
  }

  unfoldLevel() {
    const folded = this.items.filter((item) => item.isFolded);
    for (const { place } of folded.slice(0, MOST_UNFOLDED_AT_ONCE)) this.opened.add(place);
    this.#draw();
    this.fit();
  }

  fit() {
    this.#look(new DOMMatrix());
    this.isFitted = true;
  }

  /** Zoom about a point of the screen, by default the middle. */
  zoom(factor, clientX, clientY) {
    const frame = this.svg.getBoundingClientRect();
    const point = new DOMPoint(clientX ?? frame.x + frame.width / 2, clientY ?? frame.y + frame.height / 2);
    const { x, y } = point.matrixTransform(this.svg.getScreenCTM().inverse());
    const largest = 6 / this.canvas.getScreenCTM().a;
    const by = Math.min(Math.max(factor, 0.3 / this.matrix.a), largest);
    this.#look(new DOMMatrix().scale(by, by, 1, x, y).multiply(this.matrix));
  }

  pan(right, down) {
    const scale = this.svg.getScreenCTM().a;
    this.#look(new DOMMatrix().translate(right / scale, down / scale).multiply(this.matrix));
  }

  #look(matrix) {
    this.matrix = matrix;
    this.isFitted = false;
    this.canvas.style.transform = matrix.toString();
  }

  #isOpen(place) {
    return this.opened.has(place) || this.revealed.has(place);
  }

  #screenPoint(place) {
    const { e, f } = this.#nodeElement(place).getScreenCTM();
    return { x: e, y: f };
  }

  #nodeElement(place) {
    return this.canvas.querySelector(`[data-place="${place}"]`);
  }

  #item(place, above) {
    const node = this.data.nodes[place];
    const [before, after, low, high] = node.extent;
    const item = { place, node, above, below: [], depth: above ? above.depth + 1 : 0, before, after, low, high };
    item.isFolded = this.children[place].length > 0 && !this.#isOpen(place);
    if (item.isFolded) {
      const width = node.badge.length * BADGE.perCharacter + BADGE.padding;
      const [along, across] = this.data.isSideways ? [width, BADGE.height] : [BADGE.height, width];
      item.badge = { width, middle: this.#turned(0, after + BADGE.gap + along / 2) };
      item.after += BADGE.gap + along;
      item.low = Math.min(low, -across / 2);
      item.high = Math.max(high, across / 2);
    }
    return item;
  }

  #turned(across, along) {
    return this.data.isSideways ? [along, across] : [across, along];
  }

  #draw() {
    const items = (this.items = [this.#item(0, null)]);
    for (const item of items) {
      if (!this.#isOpen(item.place)) continue;
      item.below = this.children[item.place].map((place) => this.#item(place, item));
      for (const child of item.below) items.push(child);
    }
    arrange(items, this.data.spacing);
    this.canvas.replaceChildren();
    this.canvas.classList.toggle("is-tracing", this.marked.size > 1);
    const weight = (item) => 2 * this.marked.has(item.place) + item.node.edge[3];
    for (const item of items.slice(1).sort((a, b) => weight(a) - weight(b))) this.#drawEdge(item);
    for (const item of items) this.#drawNode(item);
    const low = items.reduce((least, item) => Math.min(least, item.across + item.low), 0);
    const high = items.reduce((most, item) => Math.max(most, item.across + item.high), 0);
    const corner = this.#turned(low - MARGIN, -MARGIN);
    const size = this.#turned(high - low + 2 * MARGIN, items.at(-1).end + 2 * MARGIN);
    this.svg.setAttribute("viewBox", [...corner, ...size].join(" "));
    this.svg.style.height = `${size[1] * Math.min(1.1, this.container.clientWidth / size[0])}px`;
  }

  // As `route` in drawing/tidy.py.
  #drawEdge({ above, node, place, across, start, origin }) {
    const [stroke, width, offset] = node.edge;
    const [from, straightened] = [above.across + offset, start - this.data.spacing.straight];
    const middle = (above.end + straightened) / 2;
    const at = (x, y) => this.#turned(x, y).join(" ");
    const d =
      `M${at(from, above.origin + above.node.exit)}L${at(from, above.end)}` +
      `C${at(from, middle)} ${at(across, middle)} ${at(across, straightened)}L${at(across, origin)}`;
    const isMarked = this.marked.has(place);
    const look = { fill: "none", stroke, "stroke-width": isMarked ? Math.max(width, 2.6) : width };
    svgElement("path", { d, ...look, class: isMarked ? "edge is-marked" : "edge" }, this.canvas);
  }

  #drawNode({ node, place, across, start, origin, isFolded, badge }) {
    const at = (along) => ({ transform: `translate(${this.#turned(across, along)})` });
    const kind = this.marked.has(place) ? "node is-marked" : "node";
    const body = svgElement("g", { ...at(origin), class: kind, "data-place": place }, this.canvas);
    // Both are markup that the library wrote, with users' text escaped in it.
    body.innerHTML = node.body;
    svgElement("g", { ...at(start), class: "label" }, this.canvas).innerHTML = node.label;
    svgElement("title", {}, body).textContent = node.tip;
    if (this.children[place].length) {
      body.setAttribute("role", "button");
      body.setAttribute("tabindex", 0);
      body.setAttribute("aria-expanded", !isFolded);
    }
    if (!badge) return;
    const [[x, y], { width }, { height }] = [badge.middle, badge, BADGE];
    const pill = { x: x - width / 2, y: y - height / 2, width, height, rx: height / 2 };
    svgElement("rect", { ...pill, fill: "#f1f4f7", stroke: "#a9b2bd" }, body);
    const words = { x, y: y + 3.6, "font-size": 10.5, "text-anchor": "middle", fill: "#566270" };
    svgElement("text", words, body).textContent = node.badge;
  }

  #press(target) {
    const place = Number(target.closest(".node")?.dataset.place);
    if (Number.isNaN(place)) return;
    const detail = { id: this.data.nodes[place].id };
    const event = new CustomEvent("nodeclick", { detail, cancelable: true });
    if (!this.container.dispatchEvent(event) || !this.children[place].length) return;
    this.toggle(place);
    this.#nodeElement(place).focus({ preventScroll: true });
  }

  #listen() {
    let drag = null;
    this.svg.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, y: event.clientY, hasMoved: false };
    });
    this.svg.addEventListener("pointermove", (event) => {
      if (!drag || !event.buttons) return;
      const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
      if (!drag.hasMoved && Math.hypot(right, down) < 4) return;
      this.svg.setPointerCapture(event.pointerId);
      this.pan(right, down);
      drag = { x: event.clientX, y: event.clientY, hasMoved: true };
    });
    this.svg.addEventListener("click", (event) => {
      if (!drag?.hasMoved) this.#press(event.target);
      drag = null;
    });
    const onWheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // The bare wheel scrolls the page.
      event.preventDefault();
      const turn = Math.max(-40, Math.min(40, event.deltaY));
      this.zoom(Math.exp(-turn / 150), event.clientX, event.clientY);
    };
    this.svg.addEventListener("wheel", onWheel, { passive: false });
    this.svg.addEventListener("keydown", (event) => {
      const action = {
        Enter: () => this.#press(event.target),
        " ": () => this.#press(event.target),
        ArrowLeft: () => this.pan(60, 0),
        ArrowRight: () => this.pan(-60, 0),
        ArrowUp: () => this.pan(0, 60),
        ArrowDown: () => this.pan(0, -60),
        "+": () => this.zoom(1.4),
        "-": () => this.zoom(1 / 1.4),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      action();
    });
  }
}
