// Validated zero-copy views of arrays: NumPy arrays on the host, and DLPack tensors on a GPU.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "common/errors.h"
#include "common/templates.h"
#include "cuda/api.h"

namespace irisfast::bindings {

namespace py = pybind11;

constexpr std::int64_t kAnySize = -1;

// The required element type of an array. `kind` is NumPy's: 'u', 'i', 'f', or 'V' for records. A bool array
// is accepted as uint8.
struct ItemType {
  char kind;
  std::int64_t size;
  std::size_t alignment;

  template <class T>
  static constexpr ItemType from_type() {
    const char kind = std::is_floating_point_v<T> ? 'f'
                      : std::is_unsigned_v<T>     ? 'u'
                      : std::is_signed_v<T>       ? 'i'
                                                  : 'V';
    return {kind, sizeof(T), alignof(T)};
  }
};

// An optional array may be None, which gives a null pointer and sizes of 0. kOptionalStridedRows also allows
// padding between the rows of the first axis.
enum class ArrayMode : std::uint8_t { kRequired, kOptional, kOptionalStridedRows };

// The memory of an array, which stays valid for the lifetime of this object. The GIL must be held during
// construction and destruction.
class ArrayBuffer {
 public:
  // `name` identifies the array in error messages. `shape` may contain kAnySize.
  ArrayBuffer(const char* name, py::handle array, ItemType type, const std::vector<std::int64_t>& shape,
              bool writable, ArrayMode mode, const cuda::DeviceStream& device_stream);

  std::int64_t size(int axis) const { return shape_.at(axis); }
  // Returns the size of an axis that kernels index with int, and throws InputError if it is too large.
  int extent(int axis) const;
  std::int64_t row_stride() const { return row_stride_; }

 protected:
  void* data_ = nullptr;

 private:
  const char* name_;
  py::object owner_;
  std::vector<std::int64_t> shape_;
  std::int64_t row_stride_ = 0;
};

// A C-contiguous array of T. T is const for an input.
template <class T>
class ArrayView : public ArrayBuffer {
 public:
  ArrayView(const char* name, py::handle array, const std::vector<std::int64_t>& shape,
            const cuda::DeviceStream& device_stream, ArrayMode mode = ArrayMode::kRequired)
      : ArrayBuffer(name, array, ItemType::from_type<T>(), shape, !std::is_const_v<T>, mode, device_stream) {}

  T* data() const { return static_cast<T*>(data_); }
};

inline cuda::DeviceStream parse_device_stream(py::handle device_stream) {
  return {device_stream.attr("device_index").cast<int>(),
          device_stream.attr("stream").cast<std::uintptr_t>()};
}

CodeShape parse_code_shape(py::handle shape);

// Formats `shape` as a tuple, with "any" for kAnySize.
std::string format_shape(std::span<const std::int64_t> shape);

template <class Part>
std::string format_message_part(const Part& part) {
  if constexpr (std::is_arithmetic_v<Part> && !std::is_same_v<Part, char>) {
    return std::to_string(part);
  } else if constexpr (std::is_same_v<Part, std::vector<std::int64_t>>) {
    return format_shape(part);
  } else {
    return std::string() + part;
  }
}

// Throws InputError unless `condition` holds. The message joins `parts`, and is built only on failure.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw InputError((format_message_part(parts) + ...));
}

// Releases the GIL and calls `on_device(device_stream)` or `on_cpu()`. `on_device` must be a generic lambda,
// so that a build without CUDA never instantiates it.
template <class OnCpu, class OnDevice>
void dispatch(const cuda::DeviceStream& device_stream, OnCpu on_cpu, OnDevice on_device) {
  const py::gil_scoped_release release;
  if (device_stream.device_index < 0) {
    on_cpu();
  } else if constexpr (cuda::kBuilt) {
    on_device(device_stream);
  } else {
    throw InputError("device_index is " + std::to_string(device_stream.device_index) +
                     ", but irisfast was built without CUDA");
  }
}

}  // namespace irisfast::bindings
