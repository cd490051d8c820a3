#include <png.h>

#include <cstring>
#include <new>

#include "root/vision/codecs.h"

namespace dllama {
namespace {

void on_error(png_structp png, png_const_charp message) { static_cast<Escape*>(png_get_error_ptr(png))->fail(message); }

void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

void read_bytes(png_structp png, png_bytep target, size_t size) {
  auto& rest = *static_cast<std::span<const std::byte>*>(png_get_io_ptr(png));
  if (size > rest.size()) png_error(png, Escape::kCutShort);
  std::memcpy(target, rest.data(), size);
  rest = rest.subspan(size);
}

struct Decoder {
  png_structp png = nullptr;
  png_infop info = nullptr;

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }
};

}  // namespace

StoredImage decode_png(std::span<const std::byte> file) {
  Escape escape;
  Decoder decoder;
  escape.guard("PNG", [&] {
    decoder.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &escape, on_error, on_warning);
    decoder.info = png_create_info_struct(decoder.png);
    if (decoder.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(decoder.png, &file, read_bytes);
    png_set_user_limits(decoder.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // start_image has the better message
    // Texts and colour profiles are of no use here, and may inflate to any size.
    png_set_keep_unknown_chunks(decoder.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(decoder.png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(decoder.png, decoder.info);
  });

  png_structp png = decoder.png;
  png_infop info = decoder.info;
  Image image = start_image(png_get_image_width(png, info), png_get_image_height(png, info), 4);
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  escape.guard("PNG", [&] {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const size_t stride = png_get_rowbytes(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t y = 0; y < image.height; ++y) {
        if (pass == 0) image.pixels.resize((y + 1) * stride);
        png_read_row(png, &image.pixels[y * stride], nullptr);
      }
    }
    png_read_end(png, info);
    png_get_eXIf_1(png, info, &exif_size, &exif);
  });
  if (png_get_channels(png, info) > kChannels) {
    merge_fourth_channel(image, [](int value, int alpha) { return 255 - ((255 - value) * alpha + 127) / 255; });
  }
  return {std::move(image), {exif, exif + exif_size}};
}

}  // namespace dllama
