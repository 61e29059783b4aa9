// C++ counterparts of the exceptions in irisfast.errors.
#pragma once

#include <stdexcept>

namespace irisfast {

struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A GPU allocation failed, which a smaller block may avoid. Python receives a MemoryError.
struct DeviceMemoryError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace irisfast
