#pragma once

#include <span>
#include <string>
#include <string_view>

namespace dllama {

struct ChartPoint {
  size_t workers;
  double generation_rate;
  double prompt_rate;
};

/// A self-contained SVG of tokens/s against the number of workers. `points` must not be empty.
std::string draw_bench_chart(std::string_view title, std::span<const ChartPoint> points);

}  // namespace dllama
