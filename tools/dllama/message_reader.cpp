#include "tools/dllama/message_reader.h"

#include <histedit.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <clocale>
#include <utility>

#include "common/system/error.h"
#include "common/system/interrupt.h"
#include "common/system/report.h"
#include "root/text/utf8.h"

namespace dllama {
namespace {

constexpr size_t kMostLineBytes = size_t{16} << 20U;
constexpr int kHistorySize = 1000;

/// Stdin, a byte at a time.
class Input {
 public:
  explicit Input(std::function<bool()> while_waiting) : while_waiting_(std::move(while_waiting)) {}

  /// `on_pause` is called whenever nothing has come for a moment, with whether the screen was disturbed.
  std::optional<char> next(const std::function<void(bool)>& on_pause = {}) {
    while (unread_.empty()) {
      if (Interruptible::signal() != 0) return std::nullopt;
      // A signal may go to any thread, so it cannot be relied on to end the wait.
      if (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 100) > 0) {
        const ssize_t size = ::read(STDIN_FILENO, buffer_.data(), buffer_.size());
        if (size <= 0) return std::nullopt;
        unread_ = {buffer_.data(), static_cast<size_t>(size)};
      } else {
        const bool is_due = seconds_since(last_call_) >= 1;
        const bool has_printed = is_due && while_waiting_();
        if (is_due) last_call_ = Clock::now();
        if (on_pause) on_pause(has_printed);
      }
    }
    const char byte = unread_.front();
    unread_.remove_prefix(1);
    return byte;
  }

 private:
  std::function<bool()> while_waiting_;
  Clock::time_point last_call_ = Clock::now();
  std::array<char, 4096> buffer_{};
  std::string_view unread_;
};

class LineReader final : public MessageReader {
 public:
  explicit LineReader(std::function<bool()> while_waiting) : input_(std::move(while_waiting)) {}

  std::optional<std::string> read() override {
    std::string line;
    for (std::optional<char> byte = input_.next(); byte != '\n'; byte = input_.next()) {
      if (!byte && (line.empty() || Interruptible::signal() != 0)) return std::nullopt;
      if (!byte) break;
      if (line.size() == kMostLineBytes) throw Error("a line of the input is over {}", format_bytes(kMostLineBytes));
      line += *byte;
    }
    if (line.ends_with('\r')) line.pop_back();
    if (constexpr std::string_view kByteOrderMark = "\uFEFF"; line.starts_with(kByteOrderMark))
      line.erase(0, kByteOrderMark.size());
    return line;
  }

  [[nodiscard]] bool is_interactive() const override { return false; }

 private:
  Input input_;
};

/// libedit takes its encoding from the thread's locale.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(previous_);
    if (locale_ != nullptr) freelocale(locale_);
  }

 private:
  locale_t locale_ = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t previous_ = uselocale(locale_);
};

/// `text` must be valid.
std::wstring to_wide(std::string_view text) {
  std::wstring wide;
  while (!text.empty()) {
    const Character character = first_character(text);
    wide += static_cast<wchar_t>(character.code.value_or(0));
    text.remove_prefix(character.size);
  }
  return wide;
}

class LineEditor final : public MessageReader {
 public:
  LineEditor(std::FILE* screen, std::function<bool()> while_waiting)
      : screen_(screen), input_(std::move(while_waiting)) {
    if (!editor_ || !history_) throw Error("cannot start the line editor");
    HistEventW event;
    history_w(history_.get(), &event, H_SETSIZE, kHistorySize);
    history_w(history_.get(), &event, H_SETUNIQUE, 1);
    EditLine* editor = editor_.get();
    el_wset(editor, EL_CLIENTDATA, this);
    el_wset(editor, EL_EDITOR, L"emacs");
    el_wset(editor, EL_HIST, history_w, history_.get());
    el_wset(editor, EL_PROMPT, +[](EditLine* from) { return of(from).message_.empty() ? L"> " : L". "; });
    el_wset(editor, EL_GETCFN, +[](EditLine* from, wchar_t* key) { return of(from).read_key(*key) ? 1 : -1; });
    el_wset(editor, EL_ADDFN, L"paste", L"", +[](EditLine* from, wint_t) { return of(from).insert_paste(); });
    for (const auto& [keys, action] : {std::pair{L"\\e[200~", L"paste"},
                                       {L"\\e[3~", L"ed-delete-next-char"},
                                       {L"\\e[1;5C", L"em-next-word"},
                                       {L"\\e[1;5D", L"ed-prev-word"},
                                       {L"^W", L"ed-delete-prev-word"},
                                       {L"^R", L"em-inc-search-prev"},
                                       {L"^I", L"ed-insert"}}) {
      el_wset(editor, EL_BIND, keys, action, nullptr);
    }
    // Between reads too, the terminal must pass on a paste as it is, and keep it out of the answer.
    el_wset(editor, EL_SETTY, L"-d", L"-icrnl", L"-inlcr", nullptr);
    el_wset(editor, EL_SETTY, L"-x", L"-icrnl", L"-icanon", L"-echo", nullptr);
  }

  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor() override { show(kUnmarkPastes); }

  std::optional<std::string> read() override {
    show(kMarkPastes);
    el_resize(editor_.get());
    for (message_.clear();; message_.back() = '\n') {
      int size = 0;
      const wchar_t* line = el_wgets(editor_.get(), &size);
      if (line == nullptr || size <= 0) {
        show("\n");
        return std::nullopt;
      }
      for (const wchar_t letter : std::wstring_view(line, size - 1)) message_ += to_utf8(letter);
      if (!message_.ends_with('\\')) break;
    }
    HistEventW event;
    if (!message_.empty()) history_w(history_.get(), &event, H_ENTER, to_wide(message_).c_str());
    return message_;
  }

  [[nodiscard]] bool is_interactive() const override { return true; }

 private:
  static constexpr const char* kMarkPastes = "\x1b[?2004h";
  static constexpr const char* kUnmarkPastes = "\x1b[?2004l";
  static constexpr std::wstring_view kPasteEnd = L"\x1b[201~";

  static LineEditor& of(EditLine* editor) {
    void* self = nullptr;
    el_wget(editor, EL_CLIENTDATA, &self);
    return *static_cast<LineEditor*>(self);
  }

  void show(const char* text) const {
    std::fputs(text, screen_);
    std::fflush(screen_);
  }

  bool read_key(wchar_t& key) {
    while (keys_.empty()) {
      const std::optional<char> byte = input_.next([this](bool has_printed) { mend_screen(has_printed); });
      if (!byte) return false;
      keys_ = to_wide(characters_.push({&*byte, 1}));
    }
    key = keys_.front();
    keys_.erase(0, 1);
    return true;
  }

  unsigned char insert_paste() {
    std::wstring pasted;
    for (wchar_t key = 0, previous = 0; !pasted.ends_with(kPasteEnd); previous = key) {
      if (!read_key(key)) return CC_EOF;
      if (key != 0 && (key != '\n' || previous != '\r')) pasted += key == '\r' ? L'\n' : key;
    }
    pasted.resize(pasted.size() - kPasteEnd.size());
    el_winsertstr(editor_.get(), pasted.c_str());
    return CC_REFRESH;
  }

  /// After a notice, a new window size, or Ctrl-Z. libedit's own signal handlers would signal the whole process group.
  void mend_screen(bool has_printed) {
    winsize window{};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &window);
    if (std::exchange(columns_, window.ws_col) != window.ws_col) el_resize(editor_.get());
    termios mode{};
    const bool was_suspended = tcgetattr(STDIN_FILENO, &mode) == 0 && (mode.c_lflag & ICANON) != 0;
    if (was_suspended) {
      for (const int is_editing : {0, 1}) el_wset(editor_.get(), EL_PREP_TERM, is_editing);
      show(kMarkPastes);
    }
    if (has_printed || was_suspended) el_wset(editor_.get(), EL_REFRESH);
  }

  Utf8Locale locale_;
  std::FILE* screen_;
  Input input_;
  Utf8Stream characters_;
  std::wstring keys_;
  /// The lines so far.
  std::string message_;
  unsigned columns_ = 0;
  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history_{history_winit(), history_wend};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{el_init("dllama", stdin, screen_, stderr), el_end};
};

}  // namespace

std::unique_ptr<MessageReader> open_message_reader(std::function<bool()> while_waiting) {
  std::FILE* screen = isatty(STDOUT_FILENO) != 0 ? stdout : stderr;
  if (isatty(STDIN_FILENO) == 0 || isatty(fileno(screen)) == 0)
    return std::make_unique<LineReader>(std::move(while_waiting));
  return std::make_unique<LineEditor>(screen, std::move(while_waiting));
}

}  // namespace dllama
