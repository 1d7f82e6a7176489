#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <cmath>

#include "base/check.h"
#include "base/limits.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/vision/settings.h"
#include "ferrule/engine.h"
#include "ferrule/stream.h"

namespace ferrule::cli {
namespace {

using Command = void (*)(const Arguments&);

/// What --help says of a command.
struct About {
  const char* name;
  const char* job;
  /// The arguments of an example.
  const char* example;
  const char* file = "MODEL";
  const char* file_help = "An ONNX file, a Paddle.js model or an engine";
};

CLI::App& add_command(CLI::App& app, const About& about, Command command, Arguments& arguments) {
  CLI::App& sub = *app.add_subcommand(about.name, about.job);
  sub.footer(fmt::format("Example:\n  ferrule {} {}", about.name, about.example));
  sub.add_option(about.file, arguments.model, about.file_help)->required()->type_name("");
  sub.add_flag("--json", arguments.json, "Print the results as JSON");
  sub.add_option("--threads", arguments.threads, "Threads to use (default: one for each core)")
      ->check(CLI::Range(1, limits::kThreads).description(""))
      ->type_name("N");
  sub.callback([command, &arguments] {
    // Otherwise a folder would be created with the URL's password in its name.
    require(!stream::is_address(arguments.output_dir),
            "results cannot be sent to the address {}. Give a file's path",
            stream::public_name(arguments.output_dir));
    check_outputs(arguments, command == build_command ? Output::Engine : Output::Onnx);
    command(arguments);
  });
  return sub;
}

void add_shapes(CLI::App& command, const char* flag, Shapes& shapes, const char* help) {
  const auto parse = [flag, &shapes](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) parse_shapes(text, flag, shapes);
  };
  command.add_option_function<std::vector<std::string>>(flag, parse, help)
      ->allow_extra_args(false)
      ->type_name("NAME:1x3x...");
}

void add_device(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--device", arguments.device,
                  "cpu, or a GPU: cuda, webgpu, cuda:N or webgpu:N (default: the engine's)")
      ->type_name("NAME");
}

void add_samples(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--input", arguments.inputs,
                  "An input from a .npy, .npz or .pb file; for run, also .csv, .jpg or .png")
      ->allow_extra_args(false)
      ->type_name("[NAME=]FILE");
  add_shapes(command, "--shapes", arguments.shapes, "The shapes of random inputs");
}

void add_inputs(CLI::App& command, Arguments& arguments) {
  add_device(command, arguments);
  add_samples(command, arguments);
  command.add_flag("--random", arguments.random, "Use random values for inputs that are not given");
}

void add_tolerance(CLI::App& command, Arguments& arguments) {
  command
      .add_option_function<double>(
          "--tolerance", [&](double tolerance) { arguments.tolerance = tolerance; },
          "The error to allow, as a fraction of a tensor's largest value")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("E");
}

void add_encoding(CLI::App& command, Arguments& arguments, const char* help) {
  const auto take = [&](const std::string& name) {
    try {
      stream::check_encoding(name);
    } catch (const Error& error) {
      throw UsageError(fmt::format("--encoding: {}", error.what()));
    }
    arguments.encoding = name;
  };
  command.add_option_function<std::string>("--encoding", take, help)->type_name("NAME");
}

enum class RecipeFor : uint8_t { Inputs, Classes, Boxes };

void add_recipe(CLI::App& command, Arguments& arguments, RecipeFor use) {
  command
      .add_option("--preset", arguments.preset,
                  "yolox, yolov5, yolov8, yolo11, yolov10, ultraface or imagenet")
      ->type_name("NAME");
  for (const Setting& setting : recipe_settings()) {
    if (setting.is_for_boxes && use != RecipeFor::Boxes) continue;
    if (setting.name == std::string_view("labels") && use == RecipeFor::Inputs) continue;
    const std::string flag = fmt::format("--{}", setting.name);
    const auto keep = [&](const std::string& text) { arguments.settings[setting.name] = text; };
    if (setting.value_name.empty()) {
      command.add_flag_callback(flag, [keep] { keep("true"); }, setting.help);
    } else {
      command.add_option_function<std::string>(flag, keep, setting.help)
          ->type_name(std::string(setting.value_name));
    }
  }
}

void add_calibration(CLI::App& command, Arguments& arguments) {
  CLI::Option* samples =
      command
          .add_option("--calibrate", arguments.calibration,
                      "Calibration data: .npz or .npy files, pictures, or folders of them")
          ->type_name("DATA");
  command
      .add_option_function<double>(
          "--max-error",
          [&](double error) {
            if (!(error > 0) || std::isinf(error))
              throw UsageError("--max-error must be a number above 0, such as 0.01");
            arguments.build.max_error = error;
          },
          "The relative L2 error against fp32 to allow")
      ->needs(samples)
      ->type_name("E");
  add_recipe(command, arguments, RecipeFor::Inputs);
}

void add_inspect(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, {"inspect", "Describe a model or an engine", "model.onnx --html model.html"},
                  inspect_command, arguments);
  add_shapes(command, "--shapes", arguments.shapes, "The shapes to count FLOPs and list steps for");
  add_device(command, arguments);
  CLI::Option* html =
      command.add_option("--html", arguments.html, "Write a web page of the graph and its steps")
          ->type_name("FILE");
  CLI::Option* profile =
      command.add_flag("--profile", arguments.profile, "Time each step for the page")->needs(html);
  command
      .add_option("--input", arguments.inputs, "An input to time, from a .npy, .npz or .pb file")
      ->needs(profile)
      ->allow_extra_args(false)
      ->type_name("[NAME=]FILE");
}

void add_build(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(
      app,
      {"build", "Build a model into an engine file", "model.onnx -o model.engine --max-batch 8"},
      build_command, arguments);
  BuildOptions& options = arguments.build;
  command.add_option("-o,--output", arguments.output, "The engine file to write")
      ->required()
      ->type_name("FILE");
  add_shapes(command, "--shapes", options.shapes, "The only shapes to allow");
  add_shapes(command, "--min-shapes", options.min_shapes, "The smallest shapes to allow");
  add_shapes(command, "--opt-shapes", options.opt_shapes, "The shapes to optimise for");
  add_shapes(command, "--max-shapes", options.max_shapes, "The largest shapes to allow");
  command
      .add_option_function<int>(
          "--max-batch", [&](int size) { options.max_batch = size; },
          "The largest batch size (first axis) to allow")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
  command.add_option("--tune", options.tune, "Autotune kernels for about this long")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("SECONDS");
  command
      .add_option("--precision", options.precision,
                  "fp32, or int8, bf16, fp16 or tf32 where the device supports it")
      ->type_name("NAME");
  command.add_option("--device", options.device, "cpu, or a GPU: cuda, webgpu, cuda:N or webgpu:N")
      ->type_name("NAME");
  command
      .add_option_function<std::string>(
          "--workspace",
          [&](const std::string& text) {
            options.workspace = parse_byte_size(text, "--workspace");
          },
          "The most memory for a run's intermediate tensors, such as 512M")
      ->type_name("SIZE");
  add_calibration(command, arguments);
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app,
                                  {"run", "Run a model once, or on each row of a table",
                                   "model.onnx --input image=cat.npy --output-dir results"},
                                  run_command, arguments);
  add_inputs(command, arguments);
  command
      .add_option("--output-dir", arguments.output_dir,
                  "Write each output to a file in this folder")
      ->type_name("FOLDER");
  command.add_option("--columns", arguments.columns, "A table's columns, in the model's order")
      ->type_name("NAME,...");
  command.add_option("--keep", arguments.keep, "A table's columns to copy to the predictions")
      ->allow_extra_args(false)
      ->type_name("COLUMN,...");
  add_encoding(command, arguments, "The text encoding of a table or labels (default: utf-8)");
  command.add_option("--decimal", arguments.decimal, "A table's decimal mark, if it is ambiguous")
      ->check(CLI::IsMember({".", ","}).description(""))
      ->type_name("MARK");
  const auto take_separator = [&](const std::string& text) {
    if (text.size() != 1 && text != "tab") {
      throw UsageError("--separator takes one ASCII character, or the word tab");
    }
    arguments.separator = text == "tab" ? '\t' : text[0];
  };
  command
      .add_option_function<std::string>("--separator", take_separator,
                                        "A table's separator: a character, or tab")
      ->type_name("CHAR");
  command.add_option("--skip-lines", arguments.skip_lines, "Lines to ignore at the top of a table")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("N");
  command.add_flag_callback(
      "--header", [&] { arguments.has_header = true; },
      "A table's first line is a header, even if numeric");
  command
      .add_flag_callback(
          "--no-header", [&] { arguments.has_header = false; }, "A table's first line is data")
      ->excludes("--header", "--columns", "--keep");
  add_recipe(command, arguments, RecipeFor::Classes);
  command
      .add_option_function<int>(
          "--top", [&](int count) { arguments.top = count; },
          "List the top K classes (default for a picture: 5)")
      ->check(CLI::Range(0, INT32_MAX).description(""))
      ->type_name("K");
}

void add_bench(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app,
                  {"bench", "Measure latency and throughput, on random inputs by default",
                   "model.onnx --shapes image:1x3x224x224 --iterations 10 --profile"},
                  bench_command, arguments);
  add_inputs(command, arguments);
  CLI::Option* duration =
      command.add_option("--duration", arguments.duration_seconds, "How long to time (default: 3)")
          ->check(CLI::Range(0.0, 86400.0).description(""))
          ->type_name("SECONDS");
  command.add_option("--iterations", arguments.iterations, "How many runs to time instead")
      ->check(CLI::Range(1, 100000000).description(""))
      ->excludes(duration)
      ->type_name("N");
  command.add_flag("--profile", arguments.profile, "Also time each step");
  command.add_option("--trace", arguments.trace, "Write a Chrome trace of one run, for Perfetto")
      ->type_name("FILE");
}

void add_rewriting_commands(CLI::App& app, Arguments& arguments) {
  const auto add = [&](const About& about, Command run) -> CLI::App& {
    CLI::App& command = add_command(app, about, run, arguments);
    command.add_option("-o,--output", arguments.output, "The ONNX file to write")
        ->required()
        ->type_name("FILE");
    return command;
  };
  CLI::App& convert = add({"convert", "Write a model as ONNX, or quantize it",
                           "model.onnx -o int8.onnx --precision int8 --calibrate samples.npz"},
                          convert_command);
  convert
      .add_option("--precision", arguments.build.precision,
                  "fp32, or int8 for a quantized model in QDQ format")
      ->check(CLI::IsMember({"fp32", "int8"}).description(""))
      ->type_name("NAME");
  add_calibration(convert, arguments);
  CLI::App& simplify = add({"simplify", "Fold constants and remove needless nodes",
                            "model.onnx -o simple.onnx --fix-shapes image:1x3x224x224"},
                           simplify_command);
  CLI::App& extract = add({"extract", "Write a subgraph of a model",
                           "model.onnx -o head.onnx --inputs features --outputs boxes,scores"},
                          extract_command);
  CLI::App& pad = add({"pad", "Pad a transformer's sequence length to a multiple",
                       "vit.onnx -o padded.onnx --multiple 16"},
                      pad_command);
  for (CLI::App* command : {&simplify, &pad}) {
    add_shapes(*command, "--fix-shapes", arguments.fixed_shapes,
               "Static shapes for dynamic inputs");
    command->add_flag("--fix-defaults", arguments.fixes_defaults,
                      "Make constants of the inputs that have a default");
    add_samples(*command, arguments);
    add_tolerance(*command, arguments);
  }
  pad.add_option("--multiple", arguments.multiple, "The multiple to round up to (default: 16)")
      ->check(CLI::Range(1, 4096).description(""))
      ->type_name("N");
  extract.add_option("--inputs", arguments.first_tensors, "The tensors to start from")
      ->allow_extra_args(false)
      ->type_name("NAME,...");
  extract.add_option("--outputs", arguments.last_tensors, "The tensors to end at")
      ->allow_extra_args(false)
      ->type_name("NAME,...");
}

void add_tensor_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& dump = add_command(app,
                               {"dump", "Write every intermediate tensor of a run",
                                "model.onnx --input image=cat.npy -o tensors"},
                               dump_command, arguments);
  add_inputs(dump, arguments);
  dump.add_option("-o,--output-dir", arguments.output_dir, "The folder to write")
      ->required()
      ->type_name("FOLDER");

  CLI::App& compare = add_command(app,
                                  {"compare", "Find the first tensor at which two runs diverge",
                                   "model.onnx other.onnx --input image=cat.npy"},
                                  compare_command, arguments);
  compare
      .add_option("OTHER", arguments.other, "A model, an engine or a dump (default: MODEL built)")
      ->type_name("");
  add_inputs(compare, arguments);
  add_tolerance(compare, arguments);
  compare.add_flag("--outputs-only", arguments.only_outputs, "Skip the intermediate tensors");
  compare.add_flag("--all", arguments.all, "List every tensor");
  compare.add_option("-o,--output", arguments.output, "Write the smallest subgraph that differs")
      ->type_name("FILE");
}

void add_video_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& detect = add_command(app,
                                 {"detect", "Detect objects in pictures, video and cameras",
                                  "yolox.onnx photo.jpg --preset yolox --annotate boxes.jpg"},
                                 detect_command, arguments);
  stream::DetectOptions& options = arguments.detect;
  detect
      .add_option("SOURCE", arguments.sources,
                  "Videos, pictures, folders, rtsp://... or /dev/video0; NAME= before one names it")
      ->required()
      ->type_name("");
  add_device(detect, arguments);
  add_recipe(detect, arguments, RecipeFor::Boxes);
  add_encoding(detect, arguments, "The text encoding of the labels (default: utf-8)");
  detect
      .add_option("--jsonl", options.jsonl,
                  "Write the detections here as JSON Lines, not to standard output")
      ->type_name("FILE");
  detect
      .add_option("--annotate", options.annotate,
                  "Draw the boxes into a video, pictures or a folder")
      ->type_name("FILE");
  detect
      .add_option("--loop", options.sources.loop, "How many times to read files; 0 for endlessly")
      ->check(CLI::Range(0, INT32_MAX).description(""))
      ->type_name("N");
  detect
      .add_option_function<double>(
          "--reconnect", [&](double seconds) { options.sources.reconnect = seconds; },
          "How long to retry a lost camera")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("SECONDS");
  detect.add_option("--batch", options.inference.batch, "The largest batch of frames (default: 4)")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  detect
      .add_option("--wait", options.inference.wait, "How long to wait for a batch (default: 0.005)")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("SECONDS");

  CLI::App& pipeline = add_command(app,
                                   {"stream", "Run a video pipeline from a YAML file",
                                    "pipeline.yaml --threads 4", "FILE", "The pipeline file"},
                                   stream_command, arguments);
  add_encoding(pipeline, arguments,
               "The text encoding of the file and its labels (default: utf-8)");
}

}  // namespace

void run_command_line(const std::vector<std::string>& words) {
  Arguments arguments;
  CLI::App app("Runs ONNX and Paddle.js models.", "ferrule");
  app.set_version_flag("--version", "ferrule " + version());
  app.require_subcommand(0, 1);
  // On Windows, CLI11 would take a path that starts with a slash for an option.
  app.allow_windows_style_options(false);

  add_inspect(app, arguments);
  add_build(app, arguments);
  add_run(app, arguments);
  add_bench(app, arguments);
  add_rewriting_commands(app, arguments);
  add_tensor_commands(app, arguments);
  add_video_commands(app, arguments);

  try {
    // CLI11 takes them in reverse, and without the program's name.
    app.parse(std::vector(words.rbegin(), words.rend() - (words.empty() ? 0 : 1)));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (app.get_subcommands().empty()) {
    throw UsageError("name a command, such as inspect, build, run or bench");
  }
}

}  // namespace ferrule::cli
