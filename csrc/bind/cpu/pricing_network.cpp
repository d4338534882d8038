// Bindings of the pricing networks. A job points into torch tensors, on the CPU or a GPU, so one
// description serves both. It checks each tensor when it is made, and keeps them all alive.
#include <pybind11/stl.h>

#include <optional>

#include "bind/pricing_jobs.hpp"
#include "pricing/cpu/network.hpp"

namespace ib::bind {
namespace {

using namespace network;
using Tensor = py::object;

// Python caches the lookups of interned names only, and every training step makes some sixty.
py::object get(const Tensor& tensor, const char* name) {
  return tensor.attr(py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name)));
}
Index size_of(const Tensor& tensor) { return get(tensor, "numel")().cast<Index>(); }
Index length_of(const Tensor& tensor, int axis) { return get(tensor, "size")(axis).cast<Index>(); }

// A job, and the tensors that it points into.
template <class T>
struct Held {
  T job{};
  std::vector<Tensor> tensors;

  template <class Value>
  void point(Value*& field, const char* name, const Tensor& tensor, Index size) {
    const bool real = std::is_floating_point_v<Value>;
    const std::string wanted = real ? "torch.float32" : "torch.int64";
    const py::object dtype = get(tensor, "dtype"), device = get(tensor, "device");
    const auto refuse = [&](const char* fault, auto... details) {
      throw py::value_error(name + std::string(py::str(fault).format(details...)));
    };
    if (std::string(py::str(dtype)) != wanted)
      refuse(" has dtype {}; it must be {}.", dtype, wanted);
    if (size_of(tensor) != size) refuse(" has {} values; it must have {}.", size_of(tensor), size);
    if (!get(tensor, "is_contiguous")().cast<bool>()) refuse(" is not contiguous.");
    tensors.push_back(tensor);
    if (!device.equal(get(tensors[0], "device"))) refuse(" is on {}, unlike the rest.", device);
    field = reinterpret_cast<Value*>(get(tensor, "data_ptr")().cast<std::uintptr_t>());
  }

  template <class Value>
  void point_optional(Value*& field, const char* name, const Tensor& tensor, Index size) {
    if (!tensor.is_none()) point(field, name, tensor, size);
  }

  const T& on_cpu() const {
    if (!py::bool_(get(tensors[0], "is_cpu"))) throw py::value_error("The job is not on the CPU.");
    return job;
  }

  py::capsule capsule() const { return py::capsule(&job, layout_name<T>()); }
};

// Each argument is the Job's field of that name. `table` is the host's copy of `months`.
Held<Job> network_job(const Shape& shape, Array<Month> table, Tensor months, Tensor data,
                      Tensor portfolios, Tensor month, Tensor parameters, Tensor penalties,
                      Tensor loss, Tensor characteristics, Tensor gradient, Tensor premia,
                      Tensor summary, Tensor rows, Tensor grams, Tensor additions,
                      Tensor activations, Tensor first_products, Index first_omitted) {
  Held<Job> held;
  Job& job = held.job;
  Index n_chunks = 0;
  for (Index t = 0; t < table.size(); ++t) {
    const Index stocks = table.data()[t].n_stocks;
    job.n_rows += stocks;
    job.max_chunks = greater(job.max_chunks, ceil_div(stocks, kChunk));
    n_chunks += ceil_div(stocks, kChunk);
  }
  const Index n = length_of(penalties, 0), k = shape.n_factors, p = shape.inputs[0];
  const Index row_length = job.max_chunks * kChunk;
  job.shape = shape;
  job.n_models = n;
  job.n_months = size_of(month);
  job.n_seeds = first_products.is_none() ? n : length_of(parameters, 0);
  job.first_omitted = first_omitted;
  const Index least_rows = (characteristics.is_none() ? p : 0) + kLeaveOut;
  job.data_rows = int(length_of(data, 1) > least_rows ? p + kLeaveOut + p + 1 : least_rows);
  held.point(job.data, "data", data, n_chunks * job.data_rows * kStride);
  held.point(job.months, "months", months, table.nbytes() / sizeof(Index));
  held.point(job.portfolios, "portfolios", portfolios, table.size() * shape.n_portfolios);
  held.point(job.month, "month", month, job.n_months);
  held.point(job.parameters, "parameters", parameters, job.n_seeds * shape.n_parameters);
  held.point(job.penalties, "penalties", penalties, n * kPenalties);
  held.point(job.loss, "loss", loss, job.n_months * n);
  held.point_optional(job.characteristics, "characteristics", characteristics, job.n_rows * p);
  held.point_optional(job.gradient, "gradient", gradient, n * shape.n_parameters);
  held.point_optional(job.premia, "premia", premia, n * k);
  held.point_optional(job.summary, "summary", summary, job.n_months * n * kSummaryRows * k);
  held.point_optional(job.rows, "rows", rows, n * kResultRows * row_length);
  held.point_optional(job.grams, "grams", grams, job.n_months * n * k * k);
  held.point_optional(job.additions, "additions", additions, job.n_months * n * k * k);
  held.point_optional(job.activations, "activations", activations,
                      job.n_rows * (shape.first_unit[shape.n_hidden] + k));
  held.point_optional(job.first_products, "first_products", first_products,
                      job.n_seeds * shape.outputs[0] * row_length);
  return held;
}

void set_workspace(Held<Job>& held, Tensor workspace) {
  held.point(held.job.workspace, "workspace", workspace, size_of(workspace));
  held.job.workspace_size = size_of(workspace);
}

// A task is one model on one month, and more threads than tasks would only take memory.
int threads_for(const Job& job, int threads) {
  const Index wanted = threads ? threads : runtime::default_threads();
  return int(lesser(wanted, job.n_models * job.n_months));
}

Index workspace(const Held<Job>& held, int threads) {
  return threads_for(held.job, threads) * thread_workspace(held.job);
}

void run_pass(const Held<Job>& held, int threads) {
  const Job& job = held.on_cpu();
  check_workspace(job, workspace(held, threads));
  run_released(threads_for(job, threads), [&](auto& context) {
    IB_DISPATCH(run_network)(context, job);
  });
}

Held<Adam> adam_job(float rate, float averaging, Tensor step, Tensor gradient, Tensor parameters,
                    Tensor mean, Tensor square, Tensor average) {
  Held<Adam> held;
  Adam& adam = held.job;
  adam.size = size_of(parameters);
  adam.rate = rate;
  adam.averaging = averaging;
  held.point(adam.step, "step", step, 1);
  held.point(adam.gradient, "gradient", gradient, adam.size);
  held.point(adam.parameters, "parameters", parameters, adam.size);
  held.point(adam.mean, "mean", mean, adam.size);
  held.point(adam.square, "square", square, adam.size);
  held.point(adam.average, "average", average, adam.size);
  return held;
}

void run_step(const Held<Adam>& held, int threads) {
  const Adam& adam = held.on_cpu();
  run_released(threads, [&](auto& context) { IB_DISPATCH(run_adam)(context, adam); });
}

Shape make_shape(const std::vector<int>& widths, int n_factors, int n_portfolios) {
  if (widths.empty() || widths.size() > kMaxHidden + 1) throw py::value_error("Too many layers.");
  return Shape(widths.data(), int(widths.size()) - 1, n_factors, n_portfolios);
}

template <class T>
T* data_or_null(std::optional<Array<T>>& array) {
  return array ? array->mutable_data() : nullptr;
}

void pack(Array<float> characteristics, Array<double> returns, Array<Month> months, double scale,
          double min_stocks, std::optional<Array<float>> data, std::optional<Array<double>> moments,
          std::optional<Array<double>> portfolios, int threads) {
  const int p = int(characteristics.shape(1));
  const Packing packing{months.size(),
                        p,
                        data ? int(data->shape(1)) : p + kLeaveOut,
                        months.data(),
                        characteristics.data(),
                        returns.data(),
                        scale,
                        min_stocks,
                        data_or_null(data),
                        data_or_null(moments),
                        data_or_null(portfolios)};
  run_released(threads, [&](auto& context) { IB_DISPATCH(pack_months)(context, packing); });
}

Binding binding([](py::module_& module) {
  using py::arg;
  PYBIND11_NUMPY_DTYPE(Month, first_chunk, n_stocks, n_known, first_row);
  module.attr("month_dtype") = py::dtype::of<Month>();
  module.attr("network_chunk") = kChunk;
  module.attr("network_stride") = kStride;
  module.attr("network_marker_rows") = int(kLeaveOut);
  module.attr("network_max_hidden") = kMaxHidden;
  module.attr("network_ridge") = kRegressionRidge;
  module.attr("portfolio_ridge") = kPortfolioRidge;
  module.attr("rank_variance") = kRankVariance;
  // In the order of the enums Penalty, SummaryRow and ResultRow.
  module.attr("network_penalties") = py::make_tuple("bottleneck", "l1", "group_penalty");
  module.attr("network_summary_rows") = py::make_tuple("factors", "mean_squares", "variances");
  module.attr("network_result_rows") = py::make_tuple("fitted", "held_out", "forecast");

  py::class_<Shape>(module, "NetworkShape")
      .def(py::init(&make_shape), arg("widths"), arg("n_factors"), arg("n_portfolios"))
      .def(
          "weights", [](const Shape& shape, int l) { return shape.weights[l]; }, arg("layer"))
      .def(
          "biases", [](const Shape& shape, int l) { return shape.biases[l]; }, arg("layer"))
      .def("scales", &Shape::scales, arg("layer"))
      .def_readonly("mixing", &Shape::mixing)
      .def_readonly("n_parameters", &Shape::n_parameters);
  const auto optional = [](const char* name) { return arg(name) = py::none(); };
  py::class_<Held<Job>>(module, "NetworkJob")
      .def(py::init(&network_job), arg("shape"), arg("table"), arg("months"), arg("data"),
           arg("portfolios"), arg("month"), arg("parameters"), arg("penalties"), arg("loss"),
           optional("characteristics"), optional("gradient"), optional("premia"),
           optional("summary"), optional("rows"), optional("grams"), optional("additions"),
           optional("activations"), optional("first_products"), arg("first_omitted") = 0)
      .def("set_workspace", set_workspace, arg("workspace"))
      .def_property_readonly("capsule", &Held<Job>::capsule);
  py::class_<Held<Adam>>(module, "AdamJob")
      .def(py::init(&adam_job), arg("rate"), arg("averaging"), arg("step"), arg("gradient"),
           arg("parameters"), arg("mean"), arg("square"), arg("average"))
      .def_property_readonly("capsule", &Held<Adam>::capsule);
  module.def("network_workspace", workspace, arg("job"), arg("threads"));
  module.def("run_network", run_pass, arg("job"), arg("threads"));
  module.def("run_adam", run_step, arg("job"), arg("threads"));
  module.def("pack_months", pack, arg("characteristics"), arg("returns"), arg("months"),
             arg("scale"), arg("min_stocks"), arg("data"), arg("moments"), arg("portfolios"),
             arg("threads"));
});

}  // namespace
}  // namespace ib::bind
