#!/usr/bin/env bash
# Writes the Python stubs for protos/ under the folder given (client/ by default).
#
# The generator lives in an environment of its own, and is old on purpose: its stubs load on
# protobuf 5.29 to 7, while a newer one would force the newest protobuf on every SDK user.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-client}
tools=.tools/protoc

if [ ! -x $tools/bin/protoc-gen-mypy ]; then
  "${PYTHON:-python3}" -m venv $tools
  $tools/bin/pip install --quiet grpcio-tools==1.71.2 mypy-protobuf==3.6.0
fi
PATH=$PWD/$tools/bin:$PATH python -m grpc_tools.protoc --proto_path=protos \
  --python_out="$out" --grpc_python_out="$out" --mypy_out=quiet:"$out" --mypy_grpc_out=quiet:"$out" \
  protos/heedful/v1/inference.proto
