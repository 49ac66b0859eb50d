#!/usr/bin/env bash
# Installs a wheel, and then the last commit by its git URL, into fresh environments outside the
# checkout. Each must serve a request on the native back end.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD scratch=$(mktemp -d) server=
trap 'kill $server 2>/dev/null || true; rm -rf "$scratch"' EXIT

.venv/bin/python -m build --outdir "$scratch" >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
cd "$scratch"

install() {
  env/bin/pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$1"
}

for source in "file://$(echo "$scratch"/*.whl)" "git+file://$checkout"; do
  rm -rf env
  "$checkout/.venv/bin/python" -m venv env
  install "$source"
  env/bin/python -c "import heedful.cli, importlib.util; assert not importlib.util.find_spec('torch')"
  install "heedful[server]" # the extra of what was just installed
  pairs=$checkout/examples/dialogue
  env/bin/heedful-model train --source "$pairs/prompts.txt" --target "$pairs/replies.txt" \
    --output trained --overwrite --size small --steps 1

  : >log
  env/bin/heedful-server --require-fast-backend --port 0 --metrics-port 0 2>>log &
  server=$!
  until target=$(grep -o 'ready: grpc=[^ ]*' log); do
    kill -0 $server 2>/dev/null || { cat log; exit 1; }
    sleep 0.5
  done
  text=$(env/bin/heedful --target "${target#*=}" generate "translate English to German: I am a student.")
  [ "$text" = "Ich bin Student." ]
  # The viewer's styles and scripts are not Python, so a wheel could lack them.
  env/bin/heedful --target "${target#*=}" view "translate English to German: Hi." --output page.html
  kill $server
  wait $server
  server=
  echo "${source%%://*} install: $(grep -o 'loaded [^"]*' log)"
done
