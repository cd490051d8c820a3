#include "common/system/report.h"
#include "root/files/gguf_writer.h"
#include "tools/dllama/setup.h"

namespace dllama {
namespace {

struct ConvertCommand {
  Options options;
  std::string output;
  bool overwrites = false;

  void add_flags(Flags& flags) {
    add_model_flag(flags, options).required();
    add_tokenizer_flag(flags, options);
    flags.text("--output", "FILE", "The GGUF file to write", output).required();
    add_weight_type_flag(flags, options, "The type of the matrices (default: as stored)");
    flags.on_off("--overwrite", "Replace the output if it exists", overwrites);
  }

  void run() const {
    if (std::filesystem::exists(output) && !overwrites)
      throw Error("{} exists; pass --overwrite to replace it", output);
    const Model model = load_model(options);
    write_gguf(model, load_tokenizer(options, &model.spec)->vocabulary(), options.weight_type, output);
    notice("Wrote {} ({})", output, format_bytes(std::filesystem::file_size(output)));
  }
};

}  // namespace

extern const Subcommand kConvert{"convert", "Write any model that dllama reads as one GGUF file",
                                 "--model smollm2-360m --weights-float-type q80 --output smollm2.gguf\n"
                                 "--model model.m --tokenizer tokenizer.t --output model.gguf",
                                 define<ConvertCommand>};

}  // namespace dllama
