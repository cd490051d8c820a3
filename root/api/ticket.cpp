#include "root/api/ticket.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "common/system/report.h"

namespace dllama {

Ticket::Ticket(AnswerReader reader, bool streams)
    : reader_(std::move(reader)), streams_(streams), bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (bell_ < 0) throw Error("cannot make an eventfd: {}", last_system_error());
}

Ticket::~Ticket() { close(bell_); }

bool Ticket::add(const Generated& generated) {
  News::Piece piece{generated, reader_.push(generated.token), reader_.stopped()};
  {
    const std::lock_guard lock(mutex_);
    news_.pieces.push_back(std::move(piece));
  }
  if (streams_) eventfd_write(bell_, 1);
  return !reader_.stopped();
}

void Ticket::end(const Ending& ending) {
  News::Piece piece{std::nullopt, reader_.finish(), reader_.stopped()};
  {
    const std::lock_guard lock(mutex_);
    news_.pieces.push_back(std::move(piece));
    news_.ending = ending;
  }
  eventfd_write(bell_, 1);
}

std::optional<News> Ticket::await(int socket, std::chrono::milliseconds patience) {
  std::array<pollfd, 2> watched{{{socket, POLLRDHUP, 0}, {bell_, POLLIN, 0}}};
  if (poll(watched.data(), watched.size(), static_cast<int>(patience.count())) <= 0) return News();
  if (watched[0].revents != 0) return std::nullopt;
  eventfd_t rings = 0;
  eventfd_read(bell_, &rings);
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, {});
}

}  // namespace dllama
