#include <pybind11/pybind11.h>

namespace irisfast::bindings {

void bind_runtime(pybind11::module_& module);
void bind_match(pybind11::module_& module);
void bind_warp(pybind11::module_& module);
void bind_encode(pybind11::module_& module);
void bind_segment(pybind11::module_& module);
void bind_quality(pybind11::module_& module);

}  // namespace irisfast::bindings

PYBIND11_MODULE(_core, module) {
  using namespace irisfast::bindings;
  module.doc() = "The native core of irisfast. Its interface is private to the package.";
  bind_runtime(module);
  bind_match(module);
  bind_warp(module);
  bind_encode(module);
  bind_segment(module);
  bind_quality(module);
}
