#pragma once

#include <memory>
#include <string>

#include "common/model/speed.h"
#include "common/system/error.h"

namespace dllama {

/// The machine has no GPU to speak of, or the build cannot use one. Any other Error is about a GPU that is there.
class NoGpu : public Error {
 public:
  using Error::Error;
};

class Gpu {
 public:
  virtual ~Gpu() = default;

  /// Its name, and what it lacks.
  [[nodiscard]] virtual std::string description() const = 0;
  /// At this moment.
  [[nodiscard]] virtual uint64_t free_memory() const = 0;
  /// As in a Jetson, so that what one device takes the other lacks.
  [[nodiscard]] virtual bool uses_main_memory() const = 0;
  /// Takes about half a second.
  [[nodiscard]] virtual NodeSpeed measure_speed() const = 0;

  /// `is_alone` says that the rank has its stage to itself. The spec must outlive the device.
  [[nodiscard]] virtual std::unique_ptr<Device> make_device(const ModelSpec& spec, const Shard& part, size_t kv_pages,
                                                            bool is_alone) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Linear> make_linear(const Linear::Weights& weights) const = 0;
};

/// Throws NoGpu or Error with the cause.
std::unique_ptr<Gpu> open_gpu(size_t index);

}  // namespace dllama
