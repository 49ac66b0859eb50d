// Calls to the server's /api, by paths relative to the page, so that a proxy may move them all.

class CallError extends Error {
  constructor({ message, code, reason, request_id: requestId }) {
    super(message);
    Object.assign(this, { code, reason, requestId });
  }
}

const PAGE_URL = location.origin + location.pathname;
const urlOf = (rpc) => new URL(`api/${rpc}`, PAGE_URL).href;
const apiKey = () => byId("key").value.trim();

async function post(rpc, body, signal) {
  if (/[^ -~]/.test(apiKey())) {
    throw new CallError({ code: "UNAUTHENTICATED", message: "an API key has only ASCII characters" });
  }
  const headers = { "content-type": "application/json" };
  if (apiKey()) headers.authorization = `Bearer ${apiKey()}`;
  const response = await fetch(urlOf(rpc), { method: "POST", headers, body: JSON.stringify(body), signal }).catch(unreachable);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({})); // A proxy's errors are not JSON.
  throw new CallError(error?.message ? error : { code: "UNAVAILABLE", message: `the server answered with HTTP ${response.status}` });
}

function unreachable(error) {
  throw error.name === "AbortError" ? error : new CallError({ code: "UNAVAILABLE", message: "the server cannot be reached" });
}

const unary = async (...call) => (await post(...call)).json().catch(unreachable);

/** The server names it in a header of this page. It is null if a proxy drops that. */
async function fetchGrpcPort(signal) {
  const response = await fetch(PAGE_URL, { method: "HEAD", signal }).catch(unreachable);
  return Number(response.headers.get("x-grpc-port")) || null;
}

/** The messages of a streaming call, which come as server-sent events of one line of JSON each. */
async function* stream(...call) {
  const reader = (await post(...call)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      const message = JSON.parse(line.slice("data:".length));
      if (message.error) throw new CallError(message.error);
      yield message;
    }
  }
}
