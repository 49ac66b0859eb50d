#pragma once

#include <stdexcept>

namespace heedful {

// Every shape and index from Python passes through this before it is used. It raises ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace heedful
