// The kernels for one instruction set, which the build names with a macro.
//
// Everything here has internal linkage and uses no container from the standard library. The
// linker keeps one copy of a shared template, and must not keep one that this CPU cannot run.
#include "../kernels.h"

#include "attention.h"
#include "float_tiles.h"
#include "integer_tiles.h"
#include "low_rank.h"
#include "matmul.h"
#include "rows.h"

namespace heedful {
namespace {

template <typename T>
constexpr StorageKernels kStorage = {sizeof(T), store_row<T>,     load_row<T>,
                                     dot<T>,    attend_cached<T>, add_low_rank<T>};

}  // namespace

extern const Kernels HEEDFUL_KERNELS = {
    .isa = kIsa,
    .panel = kPanel,
    .query_tile = kQueryTile,
    .products = {kProduct<IntegerTiles<4>>, kProduct<IntegerTiles<8>>,
                 kProduct<FloatTiles<Format::kBfloat16>>, kProduct<FloatTiles<Format::kFloat16>>,
                 kProduct<FloatTiles<Format::kFloat32>>},
    .halves = kStorage<Half>,
    .floats = kStorage<float>,
    .attend_tile = attend_tile,
    .normalize = normalize,
    .finish_row = finish_row,
    .soft_cap = soft_cap,
    .summarize = summarize,
    .bound_top = bound_top,
    .list_reaching = list_reaching,
    .spin_integers = spin_integers,
    .spin_floats = spin_floats,
};

}  // namespace heedful
