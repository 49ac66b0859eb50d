// The report on a file. Rows are drawn as they are scrolled to, so that many cost no more than few.

const ROWS_AT_A_TIME = 50;

const { rows, models, caveats } = DATA; // The rows come riskiest first.
const view = { filter: "all", order: "risk", matches: [], drawn: 0 };

/** The filters that let a row through. */
function tagsOf({ error, warnings = [], repairs = [] }) {
  const tags = new Set(["all", ...warnings.map((warning) => warning.kind)]);
  if (warnings.length) tags.add("with_warnings");
  if (repairs.length) tags.add("repaired");
  if (error !== undefined) tags.add("failed");
  return tags;
}

function rowNode(row) {
  const place = element("div", { className: "place" }, row.line === null ? "" : `Line ${row.line}`);
  if (row.risk !== undefined) place.append(riskMeter(row.risk));
  const [source, output] = ["source", "output"].map((side) =>
    element("div", { className: `text ${side}`, role: "group", ariaLabel: side, dir: "auto" }),
  );
  const findings = element("ul", { className: "findings" });
  const warnings = row.error === undefined ? row.warnings : [{ kind: "failed", message: row.error }];
  showTexts({ source, output, findings }, { source: "", output: "", ...row, warnings });
  return element("article", { className: "row" }, place, ...("output" in row ? [source, output] : []), findings);
}

function drawMore() {
  byId("rows").append(...view.matches.slice(view.drawn, (view.drawn += ROWS_AT_A_TIME)).map(rowNode));
  byId("more").hidden = view.drawn >= view.matches.length;
}

function update(change) {
  Object.assign(view, change);
  const wanted = byId("search").value.trim().toLowerCase();
  const isWanted = (row) =>
    String(row.line) === wanted || [row.source, row.output, row.error].some((text) => text?.toLowerCase().includes(wanted));
  view.matches = rows.filter((row) => row.tags.has(view.filter) && (!wanted || isWanted(row)));
  if (view.order === "file") view.matches.sort((a, b) => a.line - b.line || a.index - b.index);
  // A line that was asked for by its number goes before the texts that hold that number.
  if (wanted) view.matches.sort((a, b) => (String(b.line) === wanted) - (String(a.line) === wanted));
  view.drawn = 0;
  byId("matches").textContent = view.matches.length < rows.length ? `${count(view.matches.length, "row")} found` : "";
  byId("table").hidden = !view.matches.length;
  byId("rows").replaceChildren();
  drawMore();
}

function summarize() {
  const counts = new Map([["all", 0], ["with_warnings", 0], ["failed", 0], ["repaired", 0]]);
  for (const { tags } of rows) for (const tag of tags) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  const number = (tag) => counts.get(tag).toLocaleString("en");

  const totals = [
    count(rows.filter((row) => "output" in row).length, "output"),
    counts.get("with_warnings") ? `${number("with_warnings")} with warnings` : "no warnings",
    ...["repaired", "failed"].filter((tag) => counts.get(tag)).map((tag) => `${number(tag)} ${tag}`),
  ];
  byId("totals").textContent = totals.join(" · ");
  document.title = `${totals.slice(0, 2).join(", ")} · Heedful`;

  const tags = [...counts.keys()].filter((tag) => tag === "all" || counts.get(tag));
  tags.sort((a, b) => counts.get(b) - counts.get(a));
  const options = tags.map((tag) => [tag, kindName(tag), " ", element("span", {}, number(tag))]);
  for (const [tag, button] of choices(byId("filters"), options, (filter) => update({ filter }))) {
    button.checked = tag === view.filter;
    if (!["all", "with_warnings"].includes(tag)) button.parentElement.dataset.kind = tag;
  }
}

for (const row of rows) row.tags = tagsOf(row);
const unchecked = rows.some((row) => "output" in row) && rows.every((row) => row.risk === undefined);
const notes = unchecked ? ["These outputs were not checked, so they have no risk. --check adds it.", ...caveats] : caveats;
byId("origin").append("Report", ...models.flatMap((model) => [" · ", quoted(model)]));
byId("caveats").textContent = notes.map(printable).join(" ");
summarize();
const orders = [["risk", "Riskiest first"], ["file", "File order"]];
choices(byId("order"), orders, (order) => update({ order })).get(view.order).checked = true;
byId("search").oninput = () => update({});
byId("more").onclick = drawMore;
update({});
new IntersectionObserver(([more]) => more.isIntersecting && drawMore(), { rootMargin: "600px" }).observe(byId("more"));
