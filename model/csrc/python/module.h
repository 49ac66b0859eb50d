// What the parts of the module heedful_model._native share. _native.pyi declares it for Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include <climits>

#include "../batch.h"
#include "../runtime.h"

namespace heedful {

namespace nb = nanobind;
using namespace nb::literals;

template <typename T, int Dimensions>
using Array = nb::ndarray<T, nb::ndim<Dimensions>, nb::c_contig, nb::device::cpu>;

inline int extent(size_t n) {
  require(n <= INT_MAX / 64, "an array is too long");
  return int(n);
}

auto values_of(const auto& array) { return std::vector(array.data(), array.data() + array.size()); }

template <typename T, typename... Shape>
nb::ndarray<nb::numpy, T> to_numpy(std::vector<T> values, Shape... shape) {
  auto* kept = new std::vector<T>(std::move(values));
  nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return {kept->data(), {size_t(shape)...}, owner};
}

inline CaptureLayout layout_of(Array<const int32_t, 2> plane_of, float share, int planes) {
  CaptureLayout layout{values_of(plane_of), extent(plane_of.shape(0)), extent(plane_of.shape(1)),
                       share, planes};
  require(planes > 0, "a capture has no planes");
  for (int32_t plane : layout.plane_of)
    require(plane < planes, "a capture's plane is outside its array");
  return layout;
}

// Runs f without the GIL, and with the runtime to itself.
auto exclusively(Runtime& runtime, auto f) {
  nb::gil_scoped_release release;
  std::lock_guard lock(runtime.mutex);
  return f();
}

void bind_kernels(nb::module_&);
void bind_gpu_table(nb::module_&);
void bind_search(nb::module_&);

}  // namespace heedful
