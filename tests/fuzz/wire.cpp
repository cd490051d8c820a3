// What comes out of TLS on a link: frames, and the messages in them.
#include <algorithm>

#include "common/model/footprint.h"
#include "common/model/messages.h"
#include "common/model/rank.h"
#include "common/net/control.h"
#include "common/net/handshake.h"
#include "root/cluster/shares.h"
#include "tests/fuzz/target.h"
#include "tests/support/test_model.h"

namespace dllama {
namespace {

/// Gives its bytes a few at a time and then closes. What is written to it is kept.
class Recording : public Link {
 public:
  Recording(std::string_view input, std::string& output) : input_(input), output_(output) {}

  size_t write_some(std::span<const std::byte> bytes) override {
    output_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return bytes.size();
  }

  size_t read_some(std::span<std::byte> bytes) override {
    if (input_.empty()) throw LinkError("closed");
    const size_t count = input_.copy(reinterpret_cast<char*>(bytes.data()), std::min<size_t>(bytes.size(), 97));
    input_.remove_prefix(count);
    return count;
  }

  int descriptor() override { return -1; }

 private:
  std::string_view input_;
  std::string& output_;
};

std::string frames(const std::vector<std::pair<FrameType, std::string>>& list) {
  std::string bytes;
  Channel channel(std::make_unique<Recording>("", bytes), "");
  for (const auto& [type, payload] : list) channel.send(type, bytes_of(payload));
  return bytes;
}

/// Runs any step that passes the checks, on any small model that does. The weights stay zero.
void run_step(const ModelSpec& spec, const Plan& plan, const Step& step) {
  static LocalNode node({.threads = 1});
  if (plan.shards.size() > 1 || plan.shards[0].gpu_layers > 0 || spec.layers > 4 ||
      memory_needed(spec, plan.shards[0], plan.kv_pages) > 40 << 20)
    return;
  Mesh mesh;
  const WeightType type = step.has_float_rows ? WeightType::F32 : spec.type({Role::Embedding});
  Rank(spec, plan, 0, mesh, node).run(step, std::vector<std::byte>(step.rows() * row_bytes(type, spec.width)));
}

void read_session(const std::string& bytes) {
  std::string answers;
  Channel channel(std::make_unique<Recording>(bytes, answers), "peer");
  while (!read_greeting(channel)) {
  }
  channel.end_handshake({});
  const auto payload = [&] {
    while (!channel.has_frame()) {
    }
    return channel.next().value().payload;
  };
  const auto setup = parse_message<proto::Setup>(payload(), "peer");
  const ModelSpec spec = spec_from(setup);
  const Plan plan = plan_from(setup, spec);
  run_step(spec, plan, step_from(parse_message<proto::Step>(payload(), "peer"), spec, plan));
  std::vector<float> sums(2 * kBlock);
  std::ignore = PartialSumCodec(plan.exchange_type, LocalNode({.threads = 1}).kernels()).add(payload(), sums);
  LogitSummary whole;
  for (const LogitSummary& part : reply_from(parse_message<proto::Reply>(payload(), "peer"), spec).summaries)
    whole.merge(part, {.temperature = 1, .top_count = 4});
}

std::vector<std::string> session_seeds() {
  proto::Hello hello;
  hello.set_protocol(kProtocolVersion);
  const Step step{{{60, 7, 2, {1, 0}}, {0, 1, 1, {2}}},
                  {{.temperature = 1, .top_count = 3, .token_limit = 40, .biases = {{3, 1}}, .allowed = {5, 1}}},
                  {{1, 2}}};
  const Reply reply{.summaries = {{.mass = 1, .top = {{1, 2}, {3, 1}}}, {.mass = 2, .top = {{5, 4}}}}};
  std::vector<std::string> seeds;
  for (const TestShape& shape :
       {TestShape{32, 64, 2, 2, 1, 40, "qwen3moe", 3, 2, 32}, {32, 32, 1, 1, 1, 40, "gemma3", 1, 1, 0, 8}}) {
    const ModelSpec spec = make_test_model(shape, WeightType::Q40).spec;
    for (const size_t ranks : {1, 2}) {
      const Plan plan{share_tensors(spec, 3, std::vector<Claim>(ranks)).value(), 3};
      seeds.push_back(frames({{FrameType::Hello, hello.SerializeAsString()},
                              {FrameType::Setup, to_message(spec, plan).SerializeAsString()},
                              {FrameType::Heartbeat, ""},
                              {FrameType::Step, to_message(step).SerializeAsString()},
                              {FrameType::PartialSum, std::string(2 * sizeof(BlockQ80) + sizeof(Outlier), '\0')},
                              {FrameType::Reply, to_message(reply).SerializeAsString()}}));
    }
  }
  return seeds;
}

}  // namespace

std::vector<FuzzTarget> wire_targets() { return {{"wire", read_session, session_seeds}}; }

}  // namespace dllama
