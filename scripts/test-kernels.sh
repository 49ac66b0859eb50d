#!/usr/bin/env bash
# Tests every instruction set's kernels on one x86-64 machine, under the address and
# undefined-behaviour sanitizers. AVX-512 and NEON go through SIMDe (Debian: libsimde-dev).
# With an Arm cross compiler (Debian: g++-aarch64-linux-gnu), the real NEON code is compiled too.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python build=build/sanitized

cmake -S model -B $build -DHEEDFUL_EMULATE=ON -DPython_EXECUTABLE="$python" \
  -Dnanobind_DIR="$("$python" -m nanobind --cmake_dir)" -DCMAKE_CXX_COMPILER=g++ \
  -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all" >/dev/null
cmake --build $build --parallel "$(nproc)" >/dev/null

# The sanitizer must be loaded before all else, and needs the C++ library to intercept exceptions.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0 "$python" - $build/_native.*.so <<'PYTHON'
import importlib.util, sys
import heedful_model, pytest

spec = importlib.util.spec_from_file_location("heedful_model._native", sys.argv[1])
heedful_model._native = sys.modules[spec.name] = native = importlib.util.module_from_spec(spec)
spec.loader.exec_module(native)
assert native.supported_isas() == ["avx2", "avx512-bw", "avx512-vnni", "neon-dot"]
sys.exit(pytest.main(["-q", "--capture=sys", "tests/model/backends/test_kernels.py"]))
PYTHON

if command -v aarch64-linux-gnu-g++ >/dev/null; then
  for source in kernels/kernels dispatch pool; do
    aarch64-linux-gnu-g++ -std=c++20 -O2 -Wall -Werror -march=armv8.2-a+dotprod -DHEEDFUL_NEON \
      -c model/csrc/$source.cpp -o /dev/null
  done
elif [ -n "${CI:-}" ]; then
  echo "aarch64-linux-gnu-g++ is missing" >&2
  exit 1
fi
