#pragma once

#include <memory>
#include <string>
#include <vector>

#include "root/text/answer_format.h"
#include "root/text/vocabulary.h"

namespace dllama {

struct AnswerDelta {
  enum class Kind : uint8_t { Content, Reasoning, CallStart, CallArguments };

  Kind kind = Kind::Content;
  /// Valid UTF-8, and never empty. For CallStart, the tool's whole name.
  std::string text;
  /// For the last two kinds: which call of the answer, from 0.
  size_t call = 0;

  bool operator==(const AnswerDelta&) const = default;
};

/// What to do with the space that a SentencePiece vocabulary puts before an answer's first word.
enum class LeadingSpace : uint8_t { Keep, Drop };

/// Turns an answer's tokens, as they come, into content, reasoning and tool calls. Stop strings are sought in the
/// content only. The vocabulary must outlive the reader.
class AnswerReader {
 public:
  AnswerReader(const AnswerFormat& format, const std::vector<std::string>& stops, const Vocabulary& vocabulary,
               LeadingSpace leading_space = LeadingSpace::Keep);
  AnswerReader(AnswerReader&&) noexcept;
  AnswerReader& operator=(AnswerReader&&) noexcept;
  ~AnswerReader();

  /// Holds back whatever may yet become a marker, a stop string or a character. Gives nothing once stopped.
  std::vector<AnswerDelta> push(Token token);
  /// Gives what was held back. Call it once, last.
  std::vector<AnswerDelta> finish();

  /// Whether the content has reached a stop string.
  [[nodiscard]] bool stopped() const;
  /// How many calls have started.
  [[nodiscard]] size_t calls() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace dllama
