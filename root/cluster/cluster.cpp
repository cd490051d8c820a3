#include "root/cluster/cluster.h"

#include "common/model/messages.h"
#include "common/net/control.h"
#include "root/cluster/loader.h"

namespace dllama {

Cluster::Cluster(Nodes& nodes, const Model& model, const Plan& plan)
    : mesh_(nodes.mesh()),
      model_(model),
      root_(model.spec, plan, 0, nodes.mesh(), nodes.local()),
      weight_bytes_sent_(load_shards(nodes, model, root_)),
      compute_seconds_(nodes.size()) {}

void Cluster::gather_embeddings(const StepInput& input) {
  const WeightType stored_type = spec().type({Role::Embedding});
  const WeightType type = input.images.empty() ? stored_type : WeightType::F32;
  const size_t size = row_bytes(type, spec().width);
  embeddings_.resize(input.tokens.size() * size);
  for (size_t row = 0; row < input.tokens.size(); ++row) {
    convert_row(stored_type, model_.embedding_of(input.tokens[row]).data(), type, &embeddings_[row * size],
                {0, spec().width});
  }
  for (const StepInput::Image& image : input.images)
    encode_row(type, image.values, &embeddings_[image.first_row * size]);
}

void Cluster::submit(Step step, const StepInput& input) {
  step.has_float_rows = !input.images.empty();
  step.validate(spec(), plan());
  gather_embeddings(input);
  if (plan().shards.size() > 1) {
    const std::string message = to_message(step).SerializeAsString();
    for (size_t rank = 1; rank < plan().shards.size(); ++rank) mesh_.send(rank, FrameType::Step, bytes_of(message));
  }
  Flight& flight = in_flight_.emplace_back(Flight{step.queries, std::vector<LogitSummary>(step.queries.size())});
  take_reply(flight, 0, root_.run(step, embeddings_));
  // These share their links with the next step's exchanges, so they cannot be left waiting.
  receive_replies(flight, {1, plan().stage_of(0).end});
}

std::vector<LogitSummary> Cluster::collect() {
  receive_replies(in_flight_.at(0), {plan().stage_of(0).end, plan().shards.size()});
  std::vector<LogitSummary> answers = std::move(in_flight_.front().answers);
  in_flight_.pop_front();
  return answers;
}

std::vector<LogitSummary> Cluster::ask(std::vector<LogitQuery> queries) {
  submit({{}, std::move(queries)}, {});
  return collect();
}

void Cluster::receive_replies(Flight& flight, Range ranks) {
  for (size_t rank = ranks.begin; rank < ranks.end; ++rank) {
    take_reply(flight, rank, reply_from(receive_message<proto::Reply>(mesh_, rank, FrameType::Reply), spec()));
  }
}

void Cluster::take_reply(Flight& flight, size_t rank, const Reply& reply) {
  compute_seconds_[rank] += reply.compute_seconds;
  if (rank == plan().stage_of(rank).begin) flight.stage_hash = reply.residual_hash;
  if (reply.residual_hash != flight.stage_hash) {
    throw LinkError("{} holds another residual than the first node of its stage; its hardware may be faulty",
                    mesh_.name(rank));
  }
  if (plan().shards[rank].vocabulary.empty()) return;
  if (reply.summaries.size() != flight.queries.size()) throw LinkError("{} left a query unanswered", mesh_.name(rank));
  for (size_t i = 0; i < flight.queries.size(); ++i) flight.answers[i].merge(reply.summaries[i], flight.queries[i]);
}

}  // namespace dllama
