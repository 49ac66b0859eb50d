// The report on a file: its summary, and which rows are shown in what order.

const { rows, models, caveats } = DATA; // The rows come riskiest first.
// The history keeps the view, for Back and for a reload.
const view = { filter: "all", order: "risk", search: "", drawn: 0, ...history.state };
const table = new Table((drawn) => history.replaceState(Object.assign(view, { drawn }), ""));

/** The filters that let a row through. */
function tagsOf({ error, warnings = [], repairs = [] }) {
  const tags = new Set(["all", ...warnings.map((warning) => warning.kind)]);
  if (warnings.length) tags.add("with_warnings");
  if (repairs.length) tags.add("repaired");
  if (error !== undefined) tags.add("failed");
  return tags;
}

/** A text as it is searched: in lower case, with accents composed and each run of blanks as one. */
const folded = (text) => text.normalize().toLowerCase().replace(/\s+/g, " ").trim();

/** The rows that the search finds. A line asked for by its number goes before the texts that hold it. */
function found(candidates) {
  const wanted = folded(view.search);
  if (!wanted) return candidates;
  const line = Number(wanted.match(/^(?:line)?[ :#]*(\d[\d,]*)[.:]?$/)?.[1].replaceAll(",", ""));
  const textsOf = ({ source, output, error, warnings = [], repairs = [] }) =>
    [source, output, error, ...warnings.map((x) => `${kindName(x.kind)} ${x.message}`), ...repairs.map((x) => x.first_text)];
  const holdsIt = (row) => (row.searched ??= textsOf(row).map((text) => folded(text ?? "")).join("\n")).includes(wanted);
  return [...candidates.filter((row) => row.line === line), ...candidates.filter((row) => row.line !== line && holdsIt(row))];
}

function update(change) {
  Object.assign(view, { drawn: 0 }, change);
  const ordered = view.order === "file" ? rows.toSorted((a, b) => a.line - b.line || a.index - b.index) : rows;
  const all = found(ordered);
  const matches = all.filter((row) => row.tags.has(view.filter));
  const hidden = all.length < rows.length ? all.length - matches.length : 0;
  const more = hidden ? `, and ${hidden.toLocaleString("en")} more under “all”` : "";
  byId("matches").textContent = matches.length < rows.length ? `${count(matches.length, "row")} found${more}` : "";
  table.show(matches, view.drawn, view.order === "risk" && matches.length === rows.length);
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
  if (!tags.includes(view.filter)) view.filter = "all"; // The file may have been written anew.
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
byId("search").value = view.search;
byId("search").oninput = ({ target }) => update({ search: target.value });
update({ drawn: view.drawn });
