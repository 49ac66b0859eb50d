// Which kernels this CPU can run.
#pragma once

#include <vector>

#include "kernels.h"

namespace heedful {

// Fastest first. Empty on a CPU for which there is no vector code.
std::vector<const Kernels*> supported_kernels();

}  // namespace heedful
