// The playground: from the form to a call, and from its answer to the page.

const form = new Form();
const outcome = new Outcome();
let running = null; // the AbortController of the call in flight

/** Does something that the user asked for, and says why if it fails. The text is never touched. */
async function attempt(work) {
  byId("error").textContent = "";
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    byId("status").textContent = "";
    if (error.code === "UNAUTHENTICATED") {
      byId("key-form").hidden = false;
      byId("key").focus();
      byId("key").select();
      if (!apiKey()) return; // The key's form says it all.
    }
    byId("error").textContent = `Error: ${printable(error.message)}`;
  }
}

async function connectToServer() {
  if (!form.model) form.setModels((await unary("list-models", {})).models);
  if (!byId("key-form").hidden) byId("text").focus();
  byId("key-form").hidden = true;
}

async function run() {
  await connectToServer();
  if (!byId("text").value.trim()) throw new Error("there is no text; type one, or drop a file");
  running?.abort();
  const mine = (running = new AbortController());
  const [call, model, started] = [form.call(), form.model, performance.now()];
  const saving = { name: form.outputName(call), mark: form.file?.mark ?? "" };
  const about = form.file ? [printable(form.file.name)] : [];
  byId("status").textContent = [...about, call.options.format ? "Working…" : "Working… Faint output is not checked yet."].join(" · ");
  byId("stop").hidden = false;
  try {
    const answer = await answerTo(call, outcome.begin(call.text), mine.signal);
    const seconds = (performance.now() - started) / 1000;
    const tokens = answer.results.reduce((sum, { result }) => sum + result.hypotheses[0].token_ids.length, 0);
    outcome.show(answer, model, saving);
    const warnings = answer.warnings.length ? count(answer.warnings.length, "warning") : "no warnings";
    byId("status").textContent = [...about, `${count(tokens, "token")} in ${seconds.toFixed(2)} s`, warnings].join(" · ");
  } catch (error) {
    if (running === mine) outcome.abandon();
    throw error;
  } finally {
    if (running === mine) {
      running = null;
      if (document.activeElement === byId("stop")) byId("go").focus();
      byId("stop").hidden = true;
    }
  }
}

function stop() {
  if (!running) return;
  running.abort();
  byId("status").textContent = "Stopped.";
}

const openAndRun = (file) => attempt(() => form.open(file).then(run));

byId("form").onsubmit = byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  attempt(event.target === byId("key-form") && !byId("text").value.trim() ? connectToServer : run);
};
byId("stop").onclick = stop;
addEventListener("keydown", (event) => {
  if (event.key === "Escape") stop();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    attempt(run);
  }
});
byId("example").onclick = () => {
  form.setText(EXAMPLES[form.task]);
  byId("go").focus();
  attempt(run);
};
byId("open").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) openAndRun(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};

document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type !== "drop") return;
  const { files } = event.dataTransfer;
  if (files.length === 1) openAndRun(files[0]);
  else byId("error").textContent = "Error: drop one file at a time";
};

document.title = "Heedful playground";
byId("origin").textContent = "Playground";
attempt(connectToServer);
