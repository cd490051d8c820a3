#include "tools/dllama/bench_chart.h"

#include <algorithm>

#include "common/system/report.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

constexpr double kPanelWidth = 360;
constexpr double kBaseline = 270;
constexpr double kTallestBar = 170;

std::string escape_xml(std::string_view text) {
  Utf8Stream characters;
  std::string valid = characters.push(printable(text));
  valid += characters.finish();
  return replace_all(replace_all(replace_all(valid, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

std::string label(double x, double y, double size, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" font-size=\"{:.1f}\">{}</text>\n", x, y, size, escape_xml(text));
}

std::string panel(double left, std::string_view name, std::string_view colour, std::span<const ChartPoint> points,
                  double ChartPoint::* rate) {
  double highest = 0;
  for (const ChartPoint& point : points) highest = std::max(highest, point.*rate);
  const double slot = kPanelWidth / static_cast<double>(points.size());
  const double bar = std::min(0.7 * slot, 70.0);
  const double font = std::min(13.0, slot / 2.6);
  std::string svg =
      label(left + kPanelWidth / 2, 64, 14, name) + label(left + kPanelWidth / 2, kBaseline + 40, 13, "workers");
  double centre = left + slot / 2;
  for (const ChartPoint& point : points) {
    const double height = kTallestBar * point.*rate / highest;
    svg += fmt::format("<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" fill=\"{}\"/>\n",
                       centre - bar / 2, kBaseline - height, bar, height, colour);
    svg += label(centre, kBaseline - height - 6, font, fmt::format("{:.{}f}", point.*rate, point.*rate < 100 ? 1 : 0));
    svg += label(centre, kBaseline + 18, font, std::to_string(point.workers));
    centre += slot;
  }
  return svg + fmt::format("<path d=\"M{} {}h{}\" stroke=\"#555\"/>\n", left, kBaseline, kPanelWidth);
}

}  // namespace

std::string draw_bench_chart(std::string_view title, std::span<const ChartPoint> points) {
  return "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"820\" height=\"330\" viewBox=\"0 0 820 330\" "
         "font-family=\"sans-serif\" text-anchor=\"middle\" fill=\"#222\">\n"
         "<rect width=\"820\" height=\"330\" fill=\"#fff\"/>\n" +
         label(410, 28, 17, title) +
         panel(30, "Generation, tokens/s", "#2b6cb0", points, &ChartPoint::generation_rate) +
         panel(430, "Prompt, tokens/s", "#c05621", points, &ChartPoint::prompt_rate) + "</svg>\n";
}

}  // namespace dllama
