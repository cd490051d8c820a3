#include "common/model/cuda/cuda_device.h"
#include "common/model/cuda/cuda_linear.h"
#include "common/model/gpu.h"
#include "common/system/clock.h"

namespace dllama {
namespace gpu {
namespace {

class CudaGpu : public Gpu {
 public:
  explicit CudaGpu(int index) : card_{index, true} {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describe itself");
    description_ = properties.name;
    is_integrated_ = properties.integrated != 0;
    if (properties.major * 10 + properties.minor < 75) {
      throw Error("{} has compute capability {}.{}, and 7.5 is the lowest that works", description_, properties.major,
                  properties.minor);
    }
    const Stream stream(index);
    try {
      const Blas trial(stream);
    } catch (const Error& failure) {
      card_.has_blas = false;
      description_ += fmt::format(", with slow prompts since {}", failure.what());
    }
  }

  [[nodiscard]] std::string description() const override { return description_; }

  [[nodiscard]] uint64_t free_memory() const override {
    size_t free = 0;
    size_t total = 0;
    check(cudaSetDevice(card_.index), "start");
    check(cudaMemGetInfo(&free, &total), "report its memory");
    return free;
  }

  [[nodiscard]] bool uses_main_memory() const override { return is_integrated_; }
  [[nodiscard]] NodeSpeed measure_speed() const override;

  [[nodiscard]] std::unique_ptr<Device> make_device(const ModelSpec& spec, const Shard& part, size_t kv_pages,
                                                    bool is_alone) const override {
    return std::make_unique<CudaDevice>(card_, spec, part, kv_pages, is_alone);
  }

  [[nodiscard]] std::unique_ptr<Linear> make_linear(const Linear::Weights& weights) const override {
    return std::make_unique<CudaLinear>(card_, weights);
  }

 private:
  Card card_;
  std::string description_;
  bool is_integrated_;
};

NodeSpeed CudaGpu::measure_speed() const {
  constexpr Range kColumns{0, 4096};
  constexpr size_t kPromptRows = 256;
  constexpr size_t kPanelBytes = panel_bytes(WeightType::Q40, kColumns);
  // Matrices of a layer's size, and together more than any cache holds.
  constexpr size_t kMatrices = 16;
  const size_t panels = std::clamp<size_t>(free_memory() / 8 / kMatrices / kPanelBytes, 1, 448);
  const Shape shape{panels * kPanelRows, kColumns.size()};

  Stream stream(card_.index);
  const Multiplier multiplier(stream, card_.has_blas, kPromptRows, shape);
  auto* weights = stream.allocate<std::byte>(kMatrices * panels * kPanelBytes);
  const Matrix all{WeightType::Q40, weights, kPanelBytes, kMatrices * panels, kColumns};
  const Rows input = stream.allocate_rows(kPromptRows, shape.columns);
  const Rows output{shape.rows, stream.allocate<float>(kPromptRows * shape.rows)};
  stream.fill(weights, 0x21, all.panels * kPanelBytes);
  stream.fill(input.floats, 0x3C, kPromptRows * shape.columns * sizeof(float));
  quantize(stream.handle(), input, kPromptRows);

  const auto panels_per_second = [&](size_t rows, size_t matrices) {
    const auto round = [&] {
      for (size_t index = 0; index < matrices; ++index) {
        multiplier.multiply({{all.part(Range{index, index + 1}.times(panels))}, 1, input, rows, Ending::Store, output});
      }
      stream.wait();
    };
    round();
    const Clock::time_point start = Clock::now();
    size_t done = 0;
    for (; seconds_since(start) < 0.2; done += matrices * panels) round();
    return static_cast<double>(done) / seconds_since(start);
  };
  return {panels_per_second(1, kMatrices) * kPanelBytes,
          panels_per_second(kPromptRows, 2) * kPromptRows * kPanelRows * kColumns.size()};
}

}  // namespace
}  // namespace gpu

std::unique_ptr<Gpu> open_gpu(size_t index) {
  int driver = 0;
  int count = 0;
  cudaDriverGetVersion(&driver);
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (driver == 0) throw NoGpu("no NVIDIA driver is installed");
  if (status == cudaErrorNoDevice) throw NoGpu("the NVIDIA driver finds no GPU");
  if (status == cudaErrorInsufficientDriver) {
    throw Error("the NVIDIA driver is for CUDA {}, and this dllama was built with CUDA {}", driver / 1000,
                CUDART_VERSION / 1000);
  }
  gpu::check(status, "start");
  if (index >= static_cast<size_t>(count))
    throw Error("there is no GPU {}; this machine has {}, counted from 0", index, count);
  return std::make_unique<gpu::CudaGpu>(static_cast<int>(index));
}

}  // namespace dllama
