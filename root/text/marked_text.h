#pragma once

#include <string>
#include <string_view>

namespace dllama {

/// Text that knows which of its bytes a chat template wrote. Only those may spell control tokens.
class MarkedText {
 public:
  MarkedText() = default;
  static MarkedText marked(std::string_view text) { return {text, true}; }
  static MarkedText plain(std::string_view text) { return {text, false}; }

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] size_t size() const { return text_.size(); }

  [[nodiscard]] bool is_marked(size_t start, size_t size) const {
    return !std::string_view(marks_).substr(start, size).contains('\0');
  }
  [[nodiscard]] bool has_marked_at(size_t start, std::string_view part) const {
    return std::string_view(text_).substr(start).starts_with(part) && is_marked(start, part.size());
  }

  void append(std::string_view text, bool marked) {
    text_ += text;
    marks_.append(text.size(), static_cast<char>(marked));
  }
  void append(const MarkedText& other, size_t start = 0, size_t size = std::string::npos) {
    text_.append(other.text_, start, size);
    marks_.append(other.marks_, start, size);
  }

 private:
  MarkedText(std::string_view text, bool marked) { append(text, marked); }

  std::string text_;
  /// 0 or 1 for each byte.
  std::string marks_;
};

}  // namespace dllama
