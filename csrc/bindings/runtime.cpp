#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "cpu/isa.h"

namespace irisfast::bindings {
namespace {

void translate_exception(
    std::exception_ptr error) {  // NOLINT(performance-unnecessary-value-param): pybind11's signature
  const auto set_python_error = [](const char* type, const std::exception& cause) {
    py::set_error(py::module_::import("irisfast.errors").attr(type), cause.what());
  };
  try {
    if (error) std::rethrow_exception(error);
  } catch (const InputError& cause) {
    set_python_error("InputError", cause);
  } catch (const RunError& cause) {
    set_python_error("RunError", cause);
  } catch (const DeviceMemoryError& cause) {
    py::set_error(PyExc_MemoryError, cause.what());
  }
}

std::vector<std::string> list_supported_isas() {
  std::vector<std::string> names;
  while (const char* name = cpu::get_supported_isa(static_cast<int>(names.size()))) names.emplace_back(name);
  return names;
}

std::pair<int, std::string> count_devices() {
  std::string reason = "irisfast was built without CUDA: reinstall it with nvcc on the PATH";
  int count = 0;
  if constexpr (cuda::kBuilt) count = cuda::count_devices(reason);
  return {count, reason};
}

std::string get_device_name([[maybe_unused]] int device_index) {
  if constexpr (cuda::kBuilt) return cuda::get_device_name(device_index);
  return {};
}

}  // namespace

void bind_runtime(py::module_& module) {
  py::register_local_exception_translator(translate_exception);
  module.attr("cuda_built") = cuda::kBuilt;
  module.def("get_isa", [] { return cpu::get_kernels().name; });
  module.def("select_isa", cpu::select_isa, py::arg("name"));
  module.def("list_supported_isas", list_supported_isas);
  module.def("count_devices", count_devices);
  module.def("get_device_name", get_device_name, py::arg("device_index"));
}

}  // namespace irisfast::bindings
