cmake_minimum_required(VERSION 3.20)
project(heedful_native LANGUAGES CXX)

option(HEEDFUL_EMULATE "Also build the other CPUs' kernels, through SIMDe, to test them here" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Only explicit multiply-adds are fused, so a value rounds the same in every tile shape.
set(warnings_and_rounding -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE NOSTRIP
  csrc/adapter.cpp csrc/attention.cpp csrc/dispatch.cpp csrc/matrix.cpp csrc/memory.cpp
  csrc/output.cpp csrc/pool.cpp csrc/program.cpp
  csrc/search/search.cpp csrc/search/searches.cpp csrc/search/strategies.cpp
  csrc/python/gpu_table.cpp csrc/python/kernels.cpp csrc/python/module.cpp csrc/python/search.cpp)
target_compile_options(_native PRIVATE ${warnings_and_rounding})
target_link_libraries(_native PRIVATE Threads::Threads)

# Compiles the kernels for one instruction set. Nothing else is compiled with its flags.
function(add_kernels isa)
  string(TOUPPER ${isa} macro)
  add_library(kernels_${isa} OBJECT csrc/kernels/kernels.cpp)
  target_compile_options(kernels_${isa} PRIVATE ${warnings_and_rounding} ${ARGN})
  target_compile_definitions(kernels_${isa} PRIVATE HEEDFUL_${macro})
  target_compile_definitions(_native PRIVATE HEEDFUL_${macro})
  target_link_libraries(_native PRIVATE kernels_${isa})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(avx2 -mavx2 -mfma -mf16c -mprfchw)
  add_kernels(avx2 ${avx2})
  if(HEEDFUL_EMULATE)
    target_compile_definitions(_native PRIVATE HEEDFUL_EMULATE)
    foreach(isa avx512_bw avx512_vnni neon)
      add_kernels(${isa} ${avx2} -DHEEDFUL_EMULATE)
    endforeach()
  else()
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl
      -Wno-uninitialized)  # GCC 12 warns about its own headers
    add_kernels(avx512_bw ${avx512})
    add_kernels(avx512_vnni ${avx512} -mavx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernels(neon -march=armv8.2-a+dotprod)
endif()

install(TARGETS _native LIBRARY DESTINATION heedful_model)
