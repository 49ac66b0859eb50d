// The kernels for one instruction set, which the build names with a macro.
//
// Everything here has internal linkage and uses no container from the standard library. The
// linker keeps one copy of a shared template, and must not keep one that this CPU cannot run.
#include "../kernels.h"

#include "attention.h"
#include "matmul.h"
#include "quantize.h"
#include "rows.h"

namespace heedful {

extern const Kernels HEEDFUL_KERNELS = {
    .isa = kIsa,
    .panel = kPanel,
    .row_tile = kTileRows,
    .query_tile = kQueryTile,
    .pack = pack,
    .quantize = quantize,
    .multiply = multiply,
    .attend_cached = attend_cached,
    .attend_tile = attend_tile,
    .normalize = normalize,
    .to_halves = to_halves,
    .to_floats = to_floats,
    .dot = dot,
    .log_softmax = log_softmax,
    .find_above = find_above,
    .spin = spin,
};

}  // namespace heedful
