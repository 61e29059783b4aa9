#include "bindings/arrays.h"

#include <pybind11/stl.h>

#include <array>
#include <limits>
#include <string_view>

namespace irisfast::bindings {
namespace {

// The leading fields of the structure that a "dltensor" capsule points to, as the DLPack standard defines
// them.
struct DlpackTensor {
  void* data;
  std::int32_t device_type, device;
  std::int32_t dimensions;
  std::uint8_t type_code, bits;
  std::uint16_t lanes;
  // Strides are in elements, and the pointer is null if the array is contiguous.
  const std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};
constexpr std::int32_t kDlpackCuda = 2;
constexpr std::string_view kDlpackKinds = "iuf???b";  // NumPy's kind for each type_code

void require_type(const char* name, ItemType type, char kind, std::int64_t size) {
  require(size == type.size && (kind == 'b' ? 'u' : kind) == type.kind, name, " must have dtype ", type.kind,
          type.size, ", not ", kind, size);
}

}  // namespace

std::string format_shape(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) {
    if (!text.empty()) text += ", ";
    text += size == kAnySize ? "any" : std::to_string(size);
  }
  return "(" + text + ")";
}

ArrayBuffer::ArrayBuffer(const char* name, py::handle array, ItemType type,
                         const std::vector<std::int64_t>& shape, bool writable, ArrayMode mode,
                         const cuda::DeviceStream& device_stream)
    : name_(name) {
  if (array.is_none() && mode != ArrayMode::kRequired) {
    shape_.assign(shape.size(), 0);
    return;
  }
  const std::int64_t item_size = type.size;
  const bool strided = mode == ArrayMode::kOptionalStridedRows;
  std::vector<std::int64_t> strides;  // in bytes
  if (py::isinstance<py::array>(array)) {
    const auto host = py::reinterpret_borrow<py::array>(array);
    require_type(name, type, host.dtype().kind(), host.itemsize());
    require(host.dtype().attr("isnative").cast<bool>(), name, " must have native byte order");
    require(!writable || host.writeable(), "the output array ", name, " must be writable");
    data_ = const_cast<void*>(host.data());
    shape_.assign(host.shape(), host.shape() + host.ndim());
    strides.assign(host.strides(), host.strides() + host.ndim());
    owner_ = host;
  } else {
    require(py::hasattr(array, "__dlpack__"), name, " must be a NumPy array or a DLPack tensor, not ",
            Py_TYPE(array.ptr())->tp_name);
    owner_ = py::module_::import("irisfast.runtime.arrays").attr("to_dlpack")(array);
    const auto* tensor = static_cast<const DlpackTensor*>(PyCapsule_GetPointer(owner_.ptr(), "dltensor"));
    if (tensor == nullptr) throw py::error_already_set();
    require(tensor->device_type == kDlpackCuda && tensor->device == device_stream.device_index, name,
            " is on device ", tensor->device, " of DLPack type ", tensor->device_type,
            ", but the call runs on device_index ", device_stream.device_index,
            ": move all arrays to the same device");
    const bool is_supported_type = tensor->lanes == 1 && tensor->type_code < kDlpackKinds.size();
    require_type(name, type, is_supported_type ? kDlpackKinds[tensor->type_code] : '?', tensor->bits / 8);
    data_ = static_cast<char*>(tensor->data) + tensor->byte_offset;
    shape_.assign(tensor->shape, tensor->shape + tensor->dimensions);
    for (int axis = 0; tensor->strides != nullptr && axis < tensor->dimensions; ++axis) {
      strides.push_back(tensor->strides[axis] * item_size);
    }
  }

  require(shape_.size() == shape.size(), name, " must have shape ", shape, ", not ", shape_);
  bool empty = false;
  bool contiguous = true;
  std::int64_t contiguous_stride = item_size;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    require(shape[axis] == kAnySize || shape[axis] == shape_[axis], name, " must have shape ", shape,
            ", not ", shape_);
    const std::int64_t stride = strides.empty() || shape_[axis] < 2 ? contiguous_stride : strides[axis];
    contiguous &= stride == contiguous_stride ||
                  (strided && axis == 0 && stride > contiguous_stride && stride % item_size == 0);
    empty |= shape_[axis] == 0;
    row_stride_ = stride / item_size;
    contiguous_stride *= shape_[axis];
  }
  require(empty || contiguous, name, " must be C-contiguous");
  require(empty || reinterpret_cast<std::uintptr_t>(data_) % type.alignment == 0, name,
          " must be aligned to ", type.alignment, " bytes");
}

int ArrayBuffer::extent(int axis) const {
  constexpr int kMaxExtent = std::numeric_limits<int>::max() / 4;
  require(size(axis) <= kMaxExtent, "axis ", axis, " of ", name_, " has size ", size(axis),
          ", but the maximum is ", kMaxExtent);
  return static_cast<int>(size(axis));
}

CodeShape parse_code_shape(py::handle shape) {
  const auto [rows, columns, bits] = shape.cast<std::array<int, 3>>();
  require(rows > 0 && columns > 0 && bits > 0 && 1.0 * rows * columns * bits <= 1 << 22, "the code shape (",
          rows, ", ", columns, ", ", bits, ") must be positive and hold at most 2^22 bits");
  return {rows, columns, bits};
}

}  // namespace irisfast::bindings
