// A call is { rpc, text, options }, with the options named as the SDK names them.

const GROUPS = {
  input: ["prefix", "source_language", "target_language"],
  output: ["align", "logprobs", "top_logprobs", "check", "cite", "task"],
  decoding: ["repair"],
};

function bodyOf({ text, options }) {
  const body = {};
  for (const [name, value] of Object.entries(options)) {
    const group = Object.keys(GROUPS).find((each) => GROUPS[each].includes(name));
    (group ? (body[group] ??= {}) : body)[name] = value;
  }
  return { ...body, text };
}

/** JSON, whose strings are also Python's. What a terminal would obey is escaped. */
function literal(value, indent) {
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(/[\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escaped);
}

/** The key is named and not copied, since calls get pasted in public. */
function asCurl(call) {
  const lines = [
    `curl ${call.rpc.startsWith("stream") ? "-N " : ""}'${urlOf(call.rpc).replaceAll("'", "%27")}'`,
    ...(apiKey() ? ['-H "authorization: Bearer $HEEDFUL_API_KEY"'] : []),
    "-H 'content-type: application/json'",
    "--data-binary @- <<'END'",
  ];
  return `${lines.join(" \\\n  ")}\n${literal(bodyOf(call), 2)}\nEND\n`;
}

function asPython({ rpc, text, options }, grpcPort) {
  const python = (value) => (typeof value === "boolean" ? (value ? "True" : "False") : literal(value));
  const connection = [literal(`${location.hostname}:${grpcPort ?? 50051}`)];
  if (location.protocol === "https:") connection.push("tls=True");
  if (apiKey()) connection.push('api_key=os.environ["HEEDFUL_API_KEY"]');
  return [
    ...(apiKey() ? ["import os", ""] : []),
    "from heedful import Client",
    "",
    `with Client(${connection.join(", ")}) as client:${grpcPort ? "" : "  # Check the server's gRPC port."}`,
    `    result = client.${rpc === "generate-document" ? "generate_document" : "generate"}(`,
    `        ${literal(text)},`,
    ...Object.entries(options).map(([name, value]) => `        ${name}=${python(value)},`),
    "    )",
    "print(result.text)",
    "",
  ].join("\n");
}
