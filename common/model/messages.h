// The model's types as control messages. What is read from a message is validated, and throws Error if it is wrong.
#pragma once

#include "common/model/plan.h"
#include "common/model/step.h"

namespace dllama {

namespace proto {
class Reply;
class Setup;
class Step;
}  // namespace proto

/// Leaves the rank and the peers to the caller.
proto::Setup to_message(const ModelSpec& spec, const Plan& plan);
ModelSpec spec_from(const proto::Setup& setup);
Plan plan_from(const proto::Setup& setup, const ModelSpec& spec);

proto::Step to_message(const Step& step);
Step step_from(const proto::Step& message, const ModelSpec& spec, const Plan& plan);

proto::Reply to_message(const Reply& reply);
Reply reply_from(const proto::Reply& message, const ModelSpec& spec);

}  // namespace dllama
