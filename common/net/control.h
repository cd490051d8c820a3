// Protobuf messages in frames. The generated header is heavy: include this from source files only.
#pragma once

#include "common/net/mesh.h"
#include "common/system/bytes.h"
#include "proto/control.pb.h"

namespace dllama {

template <class Message>
Message parse_message(std::span<const std::byte> payload, std::string_view sender) {
  Message message;
  if (!message.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) {
    throw LinkError("{} sent a damaged message", sender);
  }
  return message;
}

inline void send_message(Mesh& mesh, size_t rank, FrameType type, const google::protobuf::MessageLite& message) {
  mesh.send(rank, type, bytes_of(message.SerializeAsString()));
}

template <class Message>
Message receive_message(Mesh& mesh, size_t rank, FrameType type) {
  return parse_message<Message>(mesh.receive(rank, type), mesh.name(rank));
}

}  // namespace dllama
