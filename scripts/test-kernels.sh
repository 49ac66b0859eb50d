#!/usr/bin/env bash
# Tests every instruction set's kernels, and the search, on one x86-64 machine, under the address and
# undefined-behaviour sanitizers. AVX-512 and NEON go through SIMDe (Debian: libsimde-dev).
# With clang, its build is tested too. With an Arm cross compiler (Debian: g++-aarch64-linux-gnu),
# the real NEON code is compiled.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$PWD/.venv/bin/python

build() { # FOLDER CMAKE_OPTION...
  cmake -S model -B "$@" -DPython_EXECUTABLE="$python" \
    -Dnanobind_DIR="$("$python" -m nanobind --cmake_dir)" >/dev/null
  cmake --build "$1" --parallel "$(nproc)" >/dev/null
}

run_tests() { # FOLDER [ISA...], the instruction sets that it must have
  "$python" - "$1"/_native.*.so "${@:2}" <<'PYTHON'
import importlib.util, sys
import heedful_model, pytest

spec = importlib.util.spec_from_file_location("heedful_model._native", sys.argv[1])
heedful_model._native = sys.modules[spec.name] = native = importlib.util.module_from_spec(spec)
spec.loader.exec_module(native)
assert set(sys.argv[2:]) <= set(native.supported_isas())
tests = "tests/model/backends/native", "tests/model/decoding/test_search.py"
sys.exit(pytest.main(["-q", "--capture=sys", *tests]))
PYTHON
}

build build/sanitized -DHEEDFUL_EMULATE=ON -DCMAKE_CXX_COMPILER=g++ \
  -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
# The sanitizer must be loaded before all else, and needs the C++ library to intercept exceptions.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0 run_tests build/sanitized avx2 avx512-bw avx512-vnni neon-dot

has() { # PROGRAM, which CI must have
  command -v "$1" >/dev/null && return
  echo "$1 is missing" >&2
  [ -z "${CI:-}" ] || exit 1
  return 1
}

if has clang++; then
  build build/clang -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Release
  run_tests build/clang
fi

if has aarch64-linux-gnu-g++; then
  for source in kernels/kernels dispatch pool; do
    aarch64-linux-gnu-g++ -std=c++20 -O2 -Wall -Werror -march=armv8.2-a+dotprod -DHEEDFUL_NEON \
      -c model/csrc/$source.cpp -o /dev/null
  done
fi
