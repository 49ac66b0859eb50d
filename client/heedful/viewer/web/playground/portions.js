// A document is answered whole. A long plain text is sent in portions, so that its progress is known.

const PORTION = 10_000; // characters, at least
const answered = new Map(); // replies by request, so that a run that was cut short can go on from where it was

/** Cuts after a blank line or, if there is none nearby, after a line that ends a sentence. */
function portionsOf(text) {
  const portions = [];
  while (text) {
    const nearby = text.slice(PORTION, 2 * PORTION);
    const seam = /\n[ \t\r]*\n/.exec(nearby) ?? /[.!?]["”]?\r?\n(?=\p{Lu})/u.exec(nearby);
    const end = seam ? PORTION + seam.index + seam[0].length : text.length;
    portions.push(text.slice(0, end));
    text = text.slice(end);
  }
  return portions;
}

/** For a call with no links, whose only spans in use are those of its sentences and warnings. */
async function answerInPortions(call, portions, { write, advance, signal }) {
  const answer = { call, text: "", results: [], warnings: [] };
  const done = { source: 0, target: 0 }; // in code points
  const bodies = portions.map((text) => bodyOf({ ...call, text }));
  const total = bodies.filter((body) => !answered.has(JSON.stringify(body))).reduce((sum, { text }) => sum + text.length, 0);
  let sent = 0;
  const moved = (item) => {
    const span = (end) => spanOf(item[end]) && { start: item[end].start + done[end], end: item[end].end + done[end] };
    return { ...item, source: span("source"), target: span("target") };
  };
  for (const body of bodies) {
    const [portion, key] = [body.text, JSON.stringify(body)];
    if (!answered.has(key)) {
      answered.set(key, portion.trim() ? await unary(call.rpc, body, signal) : {});
      advance((sent += portion.length) / total);
    }
    const { text = portion, sentences = [], warnings = [] } = answered.get(key);
    answer.text += text;
    answer.results.push(...sentences.map(moved));
    answer.warnings.push(...warnings.map(moved));
    done.source += [...portion].length;
    done.target += [...text].length;
    write(text);
  }
  answered.clear();
  return answer;
}
