#!/usr/bin/env bash
# Installs as a user does, into fresh environments outside the checkout: the SDK alone, and the
# server from a wheel and then from the last commit's git URL. Each must translate on the native
# back end. Libraries are the newest there are, or with --floors the oldest that we allow.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD python=$PWD/.venv/bin/python scratch=$(mktemp -d) server=
trap 'kill $server 2>/dev/null || true; rm -rf "$scratch"' EXIT

"$python" -m build --outdir "$scratch" >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
cd "$scratch"
wheel=file://$(echo "$scratch"/*.whl)
sources=("$wheel" "git+file://localhost$checkout")

# torch alone keeps its pin, since each other version of it is gigabytes to download.
grep '^torch==' "$checkout/constraints.txt" | tee sdk.txt >server.txt
if [ "${1-}" = --floors ]; then
  floors() { sed -n "/^$1 = \[/,/^]/s/^ *\"\(.*\)>=\([0-9.]*\).*/\1==\2/p" "$checkout/pyproject.toml"; }
  floors dependencies >>sdk.txt
  # The server's libraries need a later click, numpy, gRPC and protobuf than the SDK does.
  { floors server; floors dependencies; } | grep -vE '^(torch|click|numpy|grpcio|grpcio-status|.*proto.*)==' >>server.txt
  sources=("$wheel")
fi

install() {
  rm -rf "$1"
  "$python" -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile --constraint "$1.txt" "$2"
  echo "$1: $("$1/bin/pip" freeze | grep -iE '^(click|grpcio|huggingface|numpy|protobuf|sentence|tokenizers)' | xargs)"
}

install sdk "heedful @ $wheel"
sdk/bin/python -c "import importlib.util; assert not importlib.util.find_spec('torch')"

for source in "${sources[@]}"; do
  install server "heedful[server] @ $source"
  pairs=$checkout/examples/dialogue
  server/bin/heedful-model train --source "$pairs/prompts.txt" --target "$pairs/replies.txt" \
    --output trained --overwrite --size small --steps 1

  : >log
  server/bin/heedful-server --require-fast-backend --port 0 --metrics-port 0 2>>log &
  server=$!
  until target=$(grep -o 'ready: grpc=[^ ]*' log); do
    kill -0 $server 2>/dev/null || { cat log; exit 1; }
    sleep 0.5
  done
  heedful=(sdk/bin/heedful --target "${target#*=}")
  text=$("${heedful[@]}" generate --document --prefix "translate English to German: " "I am a student.")
  [ "$text" = "Ich bin Student." ]
  # The viewer's styles and scripts are not Python, so a wheel could lack them.
  "${heedful[@]}" view "translate English to German: Hi." --output page.html
  kill $server
  wait $server
  server=
  # `make demo` installs no more than this.
  server/bin/python "$checkout/scripts/demo.py" >demo.txt
  grep -q "Ich bin Student" demo.txt
  echo "${source%%://*} install: $(grep -o 'loaded [^"]*' log)"
done
