// The playground: from the form to a call, and from its answer to the page.

const form = new Form();
const connection = new Connection(form);
const outcome = new Outcome(() => connection.grpcPort);
const progress = new Progress();
const earlier = new Earlier((work) => bringBack(work.draft, work));
let running = null; // the AbortController of the call in flight
let latest = null; // the last attempt, as { action }

/** Does something that the user asked for, and says why if it fails. */
async function attempt(action) {
  const mine = (latest = { action });
  byId("error").textContent = byId("notice").textContent = "";
  try {
    await action();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (!running) byId("status").textContent = "";
    if (error.code === "UNAUTHENTICATED") {
      byId("key-form").hidden = false;
      byId("key").focus();
      byId("key").select();
      if (!apiKey()) return; // The key's form says it all.
    }
    byId("error").textContent = `Error: ${errorInWords(error, form.model)}`;
    byId("error").scrollIntoView({ block: "nearest" });
    if (error.isAway && (await connection.returns(() => latest === mine))) attempt(reconnect);
  }
}

async function connectToServer(signal) {
  await connection.refresh(signal);
  if (!byId("key-form").hidden) byId("text").focus();
  byId("key-form").hidden = true;
}

async function reconnect() {
  await connectToServer();
  byId("notice").prepend("The server was out of reach, and is back. ");
}

async function run() {
  if (!byId("text").value.trim()) throw new Error("there is no text; type one, or drop a file");
  running?.abort();
  const mine = (running = new AbortController());
  byId("status").textContent = "Working…";
  progress.start();
  try {
    await connectToServer(mine.signal);
    present(await workOn(mine.signal));
    progress.follow(0);
  } catch (error) {
    if (running === mine) outcome.show(earlier.shown, true); // What had come must not pass for an answer.
    throw error;
  } finally {
    if (running === mine) finish();
  }
}

/** Runs what is in the form, and shows the output as it comes. */
async function workOn(signal) {
  const [call, { draft, model }] = [form.call(), form];
  const add = outcome.begin(call.text);
  const write = (piece) => {
    if (signal.aborted) return;
    add(piece);
    byId("status").textContent = "Working… Faint output is not final.";
    progress.follow(byId("output").scrollHeight);
  };
  progress.follow(0);
  const answer = await answerTo(call, { write, advance: (share) => progress.show(share), signal });
  signal.throwIfAborted();
  const tokens = answer.results.reduce((sum, { result }) => sum + result.hypotheses[0].token_ids.length, 0);
  const warnings = answer.warnings.length ? count(answer.warnings.length, "warning") : "no warnings";
  const summary = `${count(tokens, "token")} in ${progress.seconds.toFixed(2)} s · ${warnings}`;
  const saving = { name: outputName(draft.file, call.options), mark: draft.file?.mark ?? "" };
  return { draft, result: { answer, model, saving, summary } };
}

function present(work) {
  earlier.show(work);
  outcome.show(work);
  byId("status").textContent = work.result?.summary ?? "";
}

function finish() {
  running = null;
  progress.stop();
}

function stop() {
  if (!running) return;
  running.abort();
  byId("status").textContent = "Stopped.";
}

/** Puts a draft in the form and a work's result under it. What was there goes to the earlier ones. */
function bringBack(draft, work) {
  running?.abort();
  finish();
  earlier.keep(form.draft);
  form.draft = draft;
  earlier.show({ draft });
  present(work ?? { draft });
  byId("error").textContent = "";
  byId("replaced").hidden = true;
  byId("text").focus();
}

/** Runs a file or an example. What it takes the place of is kept, and can be had back with Undo. */
function runInstead(name, change) {
  const [{ draft }, { shown }] = [form, earlier];
  earlier.keep(draft);
  form.draft = { ...draft, file: null, format: undefined, ...change };
  byId("replaced").hidden = !(draft.text + (change.question ? draft.question : "")).trim();
  byId("replacement").textContent = printable(name);
  byId("undo").onclick = () => bringBack(draft, shown);
  attempt(run);
}

async function openFile(given) {
  if (form.task === "translate") checkKindOfFile(given.name);
  const file = await readFile(given, form.model?.limits.max_request_bytes ?? Infinity);
  runInstead(file.name, { text: file.text, file });
}

byId("form").onsubmit = byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  attempt(event.target === byId("key-form") && latest.action !== run ? connectToServer : run);
};
byId("stop").onclick = stop;
byId("text").oninput = () => (byId("replaced").hidden = true);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") stop();
  if (!(event.ctrlKey || event.metaKey)) return;
  const undoes = event.key === "z" && !byId("replaced").hidden && !event.target.matches("input.field");
  if (undoes || event.key === "Enter") event.preventDefault();
  if (undoes) byId("undo").click();
  if (event.key === "Enter") attempt(run);
});
byId("example").onclick = () => {
  byId("go").focus();
  runInstead("The example", EXAMPLES[form.task]);
};
byId("open").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  const [file] = target.files;
  if (file) attempt(() => openFile(file));
  target.value = ""; // so that the same file can be chosen again
};

document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type !== "drop") return;
  const { files } = event.dataTransfer;
  if (files.length === 1) attempt(() => openFile(files[0]));
  else byId("error").textContent = "Error: drop one file at a time";
};

document.title = "Heedful playground";
byId("origin").textContent = "Playground";
attempt(connectToServer);

keepThroughReload(() => [form.draft, earlier.shown, ...earlier.works.filter((work) => work !== earlier.shown)]);
const [storedDraft, storedWork, ...storedWorks] = storedItems();
if (storedDraft) form.draft = storedDraft;
earlier.list(storedWorks.filter(Boolean));
if (storedWork) present(storedWork);
