#pragma once

#include <gtest/gtest.h>

#include "root/text/answer_reader.h"
#include "root/text/utf8.h"

namespace dllama {

struct WholeAnswer {
  std::string content;
  std::string reasoning;
  /// Names and arguments.
  std::vector<std::pair<std::string, std::string>> calls;
  bool stopped = false;

  bool operator==(const WholeAnswer&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const WholeAnswer& answer) {
    return out << testing::PrintToString(std::tie(answer.content, answer.reasoning, answer.calls, answer.stopped));
  }
};

/// Joins the deltas, and checks each on the way.
inline WholeAnswer read_answer(AnswerReader reader, const std::vector<Token>& tokens) {
  WholeAnswer answer;
  const auto take = [&](const std::vector<AnswerDelta>& deltas) {
    for (const AnswerDelta& delta : deltas) {
      EXPECT_FALSE(delta.text.empty() || find_invalid_utf8(delta.text)) << delta.text;
      if (delta.kind == AnswerDelta::Kind::Content) answer.content += delta.text;
      if (delta.kind == AnswerDelta::Kind::Reasoning) answer.reasoning += delta.text;
      if (delta.kind == AnswerDelta::Kind::CallStart) answer.calls.emplace_back(delta.text, "");
      if (delta.kind == AnswerDelta::Kind::CallArguments) answer.calls.at(delta.call).second += delta.text;
    }
  };
  for (const Token token : tokens) take(reader.push(token));
  take(reader.finish());
  EXPECT_EQ(reader.calls(), answer.calls.size());
  answer.stopped = reader.stopped();
  return answer;
}

}  // namespace dllama
