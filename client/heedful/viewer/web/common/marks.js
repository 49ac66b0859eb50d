// Two texts with what the review found marked in them. A span is [start, end] in code points.

/**
 * Writes a text, wrapping the `span` of each mark in an element that its `make()` gives. Where marks
 * overlap, the earlier in the list is the outer, and may cut the later into several `nodes`. A span
 * of no length gets an empty element, and those that stand for the same hole go one inside another.
 */
function write(box, text, marks) {
  const characters = [...text];
  const starting = new Map([[0, []], [characters.length, []]]); // The keys are all the cuts.
  marks.forEach((mark, depth) => {
    const [start, end] = mark.span.map((at) => clamp(at, 0, characters.length));
    Object.assign(mark, { depth, start, end, nodes: [] });
    for (const at of [start, end]) if (!starting.has(at)) starting.set(at, []);
    starting.get(start).push(mark);
  });

  const root = new DocumentFragment();
  let open = [];
  const enter = (chain) => {
    let kept = 0;
    while (kept < chain.length && chain[kept] === open[kept]) kept++;
    const inside = (level) => (level ? chain[level - 1].nodes.at(-1) : root);
    for (let i = kept; i < chain.length; i++) chain[i].nodes.push(inside(i).appendChild(chain[i].make()));
    open = chain;
    return inside(chain.length);
  };

  const cuts = [...starting.keys()].sort((a, b) => a - b);
  let active = [];
  cuts.forEach((at, i) => {
    active = active.filter((mark) => mark.end > at);
    const empty = starting.get(at).filter((mark) => mark.end <= at);
    const holes = empty.filter((mark) => mark.isHole);
    if (holes.length) enter([...active, ...holes]);
    for (const mark of empty) if (!mark.isHole) enter([...active, mark]);
    active = [...active, ...starting.get(at).filter((mark) => mark.end > at)].sort((a, b) => a.depth - b.depth);
    let piece = characters.slice(at, cuts[i + 1]).join("");
    if (characters[at - 1] === "\r") piece = piece.replace(/^\n/, ""); // The line has ended already.
    if (at < characters.length) enter(active).append(printableLines(piece));
  });
  box.replaceChildren(root);
}

/** Scrolls a node's own text to it. Scrolling the page would move it under the pointer. */
function reveal(node) {
  const box = node.closest(".text");
  const top = node.offsetTop - box.scrollTop;
  if (top < 0 || top + node.offsetHeight > box.clientHeight) {
    box.scrollTop = node.offsetTop - Math.max(0, box.clientHeight - node.offsetHeight) / 2;
  }
}

/** While `trigger` is under the pointer or has the focus, the marks are lit and in view. */
function connect(trigger, marks) {
  const light = (on) => {
    for (const { nodes } of marks) {
      for (const node of nodes) node.classList.toggle("lit", on);
    }
    const byText = Map.groupBy(on ? marks : [], ({ nodes }) => nodes[0].closest(".text"));
    for (const [first] of byText.values()) reveal(first.nodes[0]);
  };
  trigger.onpointerenter = trigger.onfocus = () => light(true);
  trigger.onpointerleave = () => trigger === document.activeElement || light(false);
  trigger.onblur = () => light(false);
  trigger.onclick = () => {
    trigger.focus();
    light(true);
    marks[0]?.nodes[0].scrollIntoView({ block: "nearest" });
  };
}

const kindName = (kind) => kind.replaceAll("_", " ");

const REPAIRS = {
  case: "The model was given the text in ordinary case, and not in capitals.",
  beams: "The model tried several wordings, and the best was kept.",
  dash: "The model was given the text as a line of dialogue.",
  quotes: "The model was given the text as a quotation.",
  pieces: "The model was given the text in shorter pieces.",
  shorter: "The model was allowed to stop before its usual minimum length.",
  letters: "Letters that the model cannot write were filled in.",
};

function repairInWords(methods) {
  const said = (method) => (Object.hasOwn(REPAIRS, method) ? REPAIRS[method] : "The model tried again in another way.");
  return [...new Set(methods.split("+").map(said))].join(" ");
}

function ofKind(kind, ...rest) {
  const node = element(...rest);
  node.dataset.kind = kind;
  return node;
}

/** A line of the list under the texts, for findings that read alike, with their marks in each text. */
function finding(alike, ...more) {
  const { kind, message } = alike[0];
  const make = () => ofKind(kind, "mark", { title: printable(message) });
  const isHole = kind.startsWith("unknown");
  const marks = (end) => alike.filter((each) => each[end]).map((each) => ({ span: each[end], make, isHole }));
  const label = element("b", {}, kindName(kind), alike.length > 1 ? ` × ${alike.length}` : "");
  const item = ofKind(kind, "li", {}, label, element("span", {}, printable(message), ...more));
  return { item, source: marks("source"), output: marks("target") };
}

/** The cited sentences, numbered in the source's order, and a button for each citation. */
function citationMarks(citations) {
  const spans = citations.flatMap((citation) => citation.sources).sort((a, b) => a[0] - b[0]);
  const cited = new Map();
  const numbered = (number, ...rest) => {
    const node = element(...rest);
    node.dataset.number = number;
    return node;
  };
  for (const span of spans) {
    if (cited.has(span.join())) continue;
    const number = cited.size + 1;
    cited.set(span.join(), { span, number, make: () => numbered(number, "span", { className: "cited" }) });
  }
  const buttons = citations.flatMap(({ target, sources }) =>
    sources.map((span) => {
      const source = cited.get(span.join());
      const properties = { className: "citation", type: "button", ariaLabel: `Source ${source.number}` };
      const button = numbered(source.number, "button", properties);
      connect(button, [source]);
      return { span: [target[1], target[1]], make: () => button };
    }),
  );
  return { source: [...cited.values()], output: buttons };
}

/**
 * Fills the boxes `source` and `output`, and the list `findings`. `words` has more marks for each
 * side, which go inside the cited sentences and around the warnings.
 */
function showTexts(boxes, texts, words = { source: [], output: [] }) {
  const { warnings = [], repairs = [], citations = [], extracted } = texts;
  const findings = [
    ...(extracted ? [finding([{ kind: "extracted", message: "The output is this part of the source.", source: extracted }])] : []),
    ...[...Map.groupBy(warnings, (x) => x.kind + x.message).values()].map((alike) => finding(alike)),
    ...repairs.map(({ method, first_text: first, target }) =>
      finding([{ kind: "repaired", message: `${repairInWords(method)} The first output was: `, target }], quoted(first)),
    ),
  ];
  const cited = citationMarks(citations);
  for (const side of ["source", "output"]) {
    // The shorter mark goes inside, so that a warning about a whole text hides no other's colour.
    const found = findings.flatMap((each) => each[side]).sort(({ span: a }, { span: b }) => b[1] - b[0] - (a[1] - a[0]));
    write(boxes[side], texts[side], [...cited[side], ...words[side], ...found]);
  }
  const list = new DocumentFragment();
  for (const { item, source, output } of findings) {
    const marks = [...output, ...source];
    if (marks.length) connect(Object.assign(item, { tabIndex: 0 }), marks);
    list.append(item);
  }
  boxes.findings.replaceChildren(list);
}

function riskMeter(risk) {
  const title = "From 0 to 1: higher when the output is likelier to be wrong. From 0.5, a warning says why.";
  const shown = risk < 0.5 ? Math.min(risk, 0.49) : risk; // Rounding must not suggest a warning.
  const meter = element("span", { className: "risk", title }, shown.toFixed(2));
  meter.style.setProperty("--risk", risk);
  return meter;
}
