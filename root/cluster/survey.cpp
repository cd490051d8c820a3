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

/// Runs the measurement on those ranks at the same time.
std::vector<NodeSpeed> measure_together(Nodes& nodes, Range ranks) {
  const size_t first_worker = std::max<size_t>(1, ranks.begin);
  for (size_t rank = first_worker; rank < ranks.end; ++rank) nodes.mesh().send(rank, FrameType::Measure, {});
  std::vector<NodeSpeed> speeds;
  if (ranks.begin == 0) speeds.push_back(measure_speed(nodes.local()));
  for (size_t rank = first_worker; rank < ranks.end; ++rank) {
    const auto speed = receive_message<proto::Speed>(nodes.mesh(), rank, FrameType::Speed);
    if (!(speed.stream_bytes_per_second() > 0 && speed.products_per_second() > 0)) {
      throw LinkError("{} reported an impossible speed", nodes.mesh().name(rank));
    }
    speeds.push_back({speed.stream_bytes_per_second(), speed.products_per_second()});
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
  std::sort(trips.begin(), trips.end());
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
  for (double NodeSpeed::*rate : {&NodeSpeed::stream_bytes_per_second, &NodeSpeed::products_per_second}) {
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
  return shares_machine ? measure_together(nodes, {rank, rank + 1})[0] : survey[rank].speed;
}

/// The numbers of a stored node, in their order on its line.
template <class SurveyedNodeType>
auto stored_numbers(SurveyedNodeType& node) {
  return std::array{
      &node.speed.stream_bytes_per_second,   &node.speed.products_per_second, &node.speed_alone.stream_bytes_per_second,
      &node.speed_alone.products_per_second, &node.link.delay_seconds,        &node.link.bytes_per_second};
}

Path survey_folder() { return state_folder() / "surveys"; }

}  // namespace

Survey survey_memory(const Nodes& nodes) {
  Survey survey;
  for (const Node& node : nodes.list()) survey.push_back({node.name, node.info.free_memory});
  return survey;
}

Survey measure(Nodes& nodes) {
  Survey survey = survey_memory(nodes);
  const std::vector<NodeSpeed> speeds = without_noise(nodes.list(), measure_together(nodes, {0, nodes.size()}));
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    survey[rank].speed = speeds[rank];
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
    file >> node.free_memory;
    for (double* number : stored_numbers(node)) file >> *number;
    if (!file || file.get() != '\n' ||
        !(node.speed.stream_bytes_per_second > 0 && node.speed.products_per_second > 0)) {
      return std::nullopt;
    }
  }
  return survey;
}

void SurveyStore::save(const Survey& survey) const {
  std::string text;
  for (const SurveyedNode& node : survey) {
    text += std::to_string(node.free_memory);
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
