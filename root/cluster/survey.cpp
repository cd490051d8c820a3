#include "root/cluster/survey.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "common/net/control.h"
#include "common/system/files.h"
#include "common/system/report.h"
#include "kernels/range.h"

namespace dllama {
namespace {

struct Speeds {
  std::vector<NodeSpeed> cpus;
  std::vector<NodeSpeed> gpus;
};

/// Runs the measurement on those ranks at the same time.
Speeds measure_together(Nodes& nodes, Range ranks) {
  const size_t first_worker = std::max<size_t>(1, ranks.begin);
  for (size_t rank = first_worker; rank < ranks.end; ++rank) nodes.mesh().send(rank, FrameType::Measure, {});
  Speeds speeds;
  if (ranks.begin == 0) speeds = {{measure_speed(nodes.local())}, {measure_gpu_speed(nodes.local())}};
  for (size_t rank = first_worker; rank < ranks.end; ++rank) {
    const auto speed = receive_message<proto::Speed>(nodes.mesh(), rank, FrameType::Speed);
    speeds.cpus.push_back({speed.stream_bytes_per_second(), speed.products_per_second()});
    speeds.gpus.push_back({speed.gpu_stream_bytes_per_second(), speed.gpu_products_per_second()});
    if (!speeds.cpus.back().is_known() || speeds.gpus.back().is_known() == nodes.list()[rank].info.gpu.empty()) {
      throw LinkError("{} reported an impossible speed", nodes.mesh().name(rank));
    }
  }
  return speeds;
}

LinkSpeed measure_link(Mesh& mesh, size_t rank) {
  const auto round_trip = [&](size_t bytes) {
    const std::vector<std::byte> payload(bytes);
    const Clock::time_point start = Clock::now();
    mesh.send(rank, FrameType::Ping, payload);
    mesh.receive(rank, FrameType::Ping);
    return seconds_since(start);
  };
  std::vector<double> trips(21);
  for (double& trip : trips) trip = round_trip(0);
  std::ranges::sort(trips);
  LinkSpeed speed{trips[trips.size() / 2] / 2, 0};
  // Growing messages open TCP's window; the best of them is what a warm link carries.
  double seconds = 0;
  for (size_t bytes = 256 << 10; seconds < 0.1 && bytes <= (16 << 20); bytes *= 2) {
    seconds = round_trip(bytes);
    speed.bytes_per_second = std::max(
        speed.bytes_per_second, static_cast<double>(bytes) / std::max(seconds - 2 * speed.delay_seconds, seconds / 2));
  }
  return speed;
}

bool are_alike(const NodeInfo& a, const NodeInfo& b) {
  return a.kernels == b.kernels && a.threads == b.threads && a.features == b.features && a.cpu_quota == b.cpu_quota;
}

/// Gives like nodes whose speeds differ by no more than noise their common mean. Noise that went into the shares would
/// slow every later run.
std::vector<NodeSpeed> without_noise(const std::vector<Node>& nodes, std::vector<NodeSpeed> speeds) {
  constexpr double kNoise = 0.2;
  const std::vector<NodeSpeed> measured = speeds;
  for (double NodeSpeed::* rate : {&NodeSpeed::stream_bytes_per_second, &NodeSpeed::products_per_second}) {
    for (size_t rank = 0; rank < nodes.size(); ++rank) {
      double sum = 0;
      double count = 0;
      for (size_t other = 0; other < nodes.size(); ++other) {
        if (!are_alike(nodes[rank].info, nodes[other].info)) continue;
        if (std::abs(std::log(measured[other].*rate / measured[rank].*rate)) > kNoise) continue;
        sum += measured[other].*rate;
        ++count;
      }
      speeds[rank].*rate = sum / count;
    }
  }
  return speeds;
}

NodeSpeed speed_alone(Nodes& nodes, const Survey& survey, size_t rank) {
  const NodeInfo& own = nodes.list()[rank].info;
  bool shares_machine = false;
  for (size_t other = 0; other < nodes.size(); ++other) {
    const NodeInfo& info = nodes.list()[other].info;
    if (other == rank || info.machine != own.machine) continue;
    if (other < rank && are_alike(info, own)) return survey[other].speed_alone;
    shares_machine = true;
  }
  return shares_machine ? measure_together(nodes, {rank, rank + 1}).cpus[0] : survey[rank].speed;
}

/// The numbers of a stored node, in their order on its line.
template <class SurveyedNodeType>
auto stored_numbers(SurveyedNodeType& node) {
  return std::array{&node.speed.stream_bytes_per_second,
                    &node.speed.products_per_second,
                    &node.speed_alone.stream_bytes_per_second,
                    &node.speed_alone.products_per_second,
                    &node.link.delay_seconds,
                    &node.link.bytes_per_second,
                    &node.gpu_speed.stream_bytes_per_second,
                    &node.gpu_speed.products_per_second};
}

Path survey_folder() { return state_folder() / "surveys"; }

}  // namespace

SurveyedNode SurveyedNode::with_memory_of(const SurveyedNode& later) const {
  SurveyedNode node = *this;
  node.free_memory = later.free_memory;
  // A worker may have come back with a GPU that was never timed.
  node.free_gpu_memory = speed.is_known() && !gpu_speed.is_known() ? 0 : later.free_gpu_memory;
  return node;
}

Survey survey_memory(const Nodes& nodes) {
  Survey survey;
  for (const Node& node : nodes.list()) {
    survey.push_back(
        {.name = node.name, .free_memory = node.info.free_memory, .free_gpu_memory = node.info.free_gpu_memory});
  }
  return survey;
}

Survey measure(Nodes& nodes) {
  Survey survey = survey_memory(nodes);
  const Speeds measured = measure_together(nodes, {0, nodes.size()});
  const std::vector<NodeSpeed> speeds = without_noise(nodes.list(), measured.cpus);
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    survey[rank].speed = speeds[rank];
    survey[rank].gpu_speed = measured.gpus[rank];
    survey[rank].speed_alone = speed_alone(nodes, survey, rank);
    if (rank > 0) survey[rank].link = measure_link(nodes.mesh(), rank);
  }
  return survey;
}

SurveyStore::SurveyStore(const Nodes& nodes) : blank_(survey_memory(nodes)) {
  const LinkSpeed emulation = nodes.emulation().value_or(LinkSpeed{});
  std::string identity = fmt::format("{} {}", emulation.delay_seconds, emulation.bytes_per_second);
  for (const Node& node : nodes.list()) {
    identity += fmt::format("\n{} {} {}", node.name, node.info.summary(), node.info.cpu_quota);
  }
  file_name_ = fmt::format("{:016x}", XXH3_64bits(identity.data(), identity.size()));
}

std::optional<Survey> SurveyStore::load() const {
  std::ifstream file(survey_folder() / file_name_);
  Survey survey = blank_;
  for (SurveyedNode& node : survey) {
    file >> node.free_memory >> node.free_gpu_memory;
    for (double* number : stored_numbers(node)) file >> *number;
    if (!file || file.get() != '\n' || !node.speed.is_known() ||
        (node.free_gpu_memory > 0 && !node.gpu_speed.is_known())) {
      return std::nullopt;
    }
  }
  return survey;
}

void SurveyStore::save(const Survey& survey) const {
  std::string text;
  for (const SurveyedNode& node : survey) {
    text += fmt::format("{} {}", node.free_memory, node.free_gpu_memory);
    for (const double* number : stored_numbers(node)) text += fmt::format(" {}", *number);
    text += '\n';
  }
  try {
    std::filesystem::create_directories(survey_folder());
    write_file_atomically(survey_folder() / file_name_, text);
  } catch (const std::exception& failure) {
    notice("The measurements cannot be kept, so the next run may get other shares: {}", failure.what());
  }
}

}  // namespace dllama
