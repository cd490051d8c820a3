find_package(Protobuf REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/control.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/control.pb.h)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --cpp_out=${PROJECT_BINARY_DIR} --proto_path=${PROJECT_SOURCE_DIR} proto/control.proto
  DEPENDS control.proto)

add_library(dllama_proto STATIC ${generated})
target_include_directories(dllama_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(dllama_proto PUBLIC protobuf::libprotobuf-lite)
