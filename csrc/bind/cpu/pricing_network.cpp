// The pricing networks. A job holds the addresses of tensors that pricing/stack.py keeps alive, so
// that one description serves the CPU and the GPU and a step converts no arrays.
#include "pricing/cpu/network.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

using namespace network;

template <class Owner, class T>
void def_address(py::class_<Owner>& type, const char* name, T* Owner::* member) {
  type.def_property(
      name, [member](const Owner& owner) { return std::uintptr_t(owner.*member); },
      [member](Owner& owner, std::uintptr_t value) {
        owner.*member = reinterpret_cast<T*>(value);
      });
}

template <class Owner>
py::class_<Owner> def_struct(py::module_& module, const char* name) {
  return py::class_<Owner>(module, name)
      .def(py::init<>())
      .def_property_readonly("address", [](const Owner& owner) { return std::uintptr_t(&owner); });
}

template <class T>
T* data_or_null(std::optional<Array<T>>& array) {
  return array ? array->mutable_data() : nullptr;
}

void define_job(py::module_& module) {
  auto job = def_struct<Job>(module, "NetworkJob");
  job.def("set_shape", [](Job& self, const std::vector<int>& widths, int factors, int portfolios) {
    if (widths.empty() || widths.size() > kMaxHidden + 1) throw py::value_error("Too many layers.");
    self.shape = Shape(widths.data(), int(widths.size()) - 1, factors, portfolios);
    return self.shape.n_parameters;
  });
  job.def("thread_workspace", [](const Job& self) { return thread_workspace(self); });
  job.def_readwrite("n_models", &Job::n_models);
  job.def_readwrite("n_months", &Job::n_months);
  job.def_readwrite("n_seeds", &Job::n_seeds);
  job.def_readwrite("first_omitted", &Job::first_omitted);
  job.def_readwrite("max_chunks", &Job::max_chunks);
  job.def_readwrite("n_rows", &Job::n_rows);
  job.def_readwrite("data_rows", &Job::data_rows);
  def_address(job, "data", &Job::data);
  def_address(job, "characteristics", &Job::characteristics);
  def_address(job, "months", &Job::months);
  def_address(job, "portfolios", &Job::portfolios);
  def_address(job, "month", &Job::month);
  def_address(job, "parameters", &Job::parameters);
  def_address(job, "penalties", &Job::penalties);
  def_address(job, "premia", &Job::premia);
  def_address(job, "workspace", &Job::workspace);
  def_address(job, "loss", &Job::loss);
  def_address(job, "gradient", &Job::gradient);
  def_address(job, "summary", &Job::summary);
  def_address(job, "rows", &Job::rows);
  def_address(job, "activations", &Job::activations);
  def_address(job, "first_products", &Job::first_products);
  module.def("run_network", [](const Job& self, int threads) {
    run_released(threads, [&](auto& context) { IB_DISPATCH(run_network)(context, self); });
  });
}

void define_adam(py::module_& module) {
  auto adam = def_struct<Adam>(module, "AdamJob");
  adam.def_readwrite("size", &Adam::size).def_readwrite("rate", &Adam::rate);
  def_address(adam, "step", &Adam::step);
  def_address(adam, "gradient", &Adam::gradient);
  def_address(adam, "parameters", &Adam::parameters);
  def_address(adam, "mean", &Adam::mean);
  def_address(adam, "square", &Adam::square);
  module.def("run_adam", [](const Adam& self, int threads) {
    run_released(threads, [&](auto& context) { IB_DISPATCH(run_adam)(context, self); });
  });
}

void pack(Array<float> characteristics, Array<double> returns, Array<Index> months, double scale,
          std::optional<Array<float>> data, std::optional<Array<double>> moments,
          std::optional<Array<double>> portfolios, int threads) {
  const int p = int(characteristics.shape(1));
  const Packing packing{months.shape(0),
                        p,
                        data ? int(data->shape(1)) : p + kLeaveOut,
                        reinterpret_cast<const Month*>(months.data()),
                        characteristics.data(),
                        returns.data(),
                        scale,
                        data_or_null(data),
                        data_or_null(moments),
                        data_or_null(portfolios)};
  run_released(threads, [&](auto& context) { IB_DISPATCH(pack_months)(context, packing); });
}

Binding binding([](py::module_& module) {
  module.attr("chunk_layout") = py::make_tuple(kChunk, kStride, int(kLeaveOut));
  module.def("pack_months", pack);
  define_job(module);
  define_adam(module);
});

}  // namespace
}  // namespace ib::bind
