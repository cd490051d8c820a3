#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "root/generate/request.h"
#include "root/text/answer_reader.h"

namespace dllama {

/// What has come of a request since its connection last looked.
struct News {
  struct Piece {
    /// Nothing for the text that was held back until the end.
    std::optional<Generated> generated;
    std::vector<AnswerDelta> deltas;
    /// Whether the content has reached a stop string.
    bool is_stopped = false;
  };

  std::vector<Piece> pieces;
  std::optional<Ending> ending;
};

/// Carries one answer from the scheduler's thread to a connection's. The scheduler never waits for the connection.
class Ticket {
 public:
  /// Unless it `streams`, only the end is news.
  Ticket(AnswerReader reader, bool streams);
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket();

  /// Returns whether to go on.
  bool add(const Generated& generated);
  void end(const Ending& ending);

  /// Waits for news, but no longer than `patience`. Nothing if the client on the socket has hung up.
  std::optional<News> await(int socket, std::chrono::milliseconds patience);

  void cancel() { is_cancelled_ = true; }
  [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }

 private:
  AnswerReader reader_;
  bool streams_;
  /// An eventfd, so that one poll sees both news and a hang-up.
  int bell_;
  std::atomic<bool> is_cancelled_{false};
  std::mutex mutex_;
  News news_;
};

}  // namespace dllama
