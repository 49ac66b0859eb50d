// The table that the CUDA back end uploads for each pass.
#include "../gpu_table.h"

#include "batch.h"

namespace heedful {

void bind_gpu_table(nb::module_& m) {
  nb::class_<GpuTable>(m, "GpuTable")
      .def(nb::init<const OwnedBatch&, int>(), nb::keep_alive<1, 2>())
      .def(
          "__init__",
          [](GpuTable* self, const OwnedBatch& batch, int tile_rows, nb::bytes records,
             IdArray edits, int vocab_size, int most_picks) {
            new (self) GpuTable(batch, tile_rows, queries_of(records), {edits.data(), edits.size()},
                                vocab_size, most_picks);
          },
          nb::keep_alive<1, 2>())
      .def_prop_ro("queries", &GpuTable::queries)
      .def_prop_ro("size", &GpuTable::size)
      .def_prop_ro("out_length", &GpuTable::out_length)
      .def_prop_ro("has_captures", &GpuTable::has_captures)
      .def("length", &GpuTable::length)
      .def(
          "pack",
          [](const GpuTable& self, Array<int64_t, 1> packed, size_t size, int64_t spare_slot) {
            self.pack({packed.data(), packed.size()}, size, spare_slot);
          },
          "packed"_a.noconvert(), "size"_a, "spare_slot"_a)
      .def("candidates",
           [](const GpuTable& self, Array<const float, 1> out) {
             return to_python(self.unpack({out.data(), out.size()}));
           })
      .def("left_to_torch", [](const GpuTable& self) {
        nb::list groups;
        for (const auto& [_, group] : self.leftovers())
          groups.append(nb::make_tuple(group.queries, group.start, group.k, group.draws));
        return groups;
      });
}

}  // namespace heedful
