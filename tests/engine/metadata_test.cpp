#include "formats/onnx/wire.h"
#include "formats/onnx/writer.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

TEST(ModelMetadata, HasTheAuthorsNotesBuiltOrLoaded) {
  TestGraph g;
  g.outputs({g("Relu", {g.input({2})})});
  onnx::Message of_graph;
  of_graph.text(10, "One layer.");
  g.graph().extra = of_graph.str();
  onnx::Message of_model;
  of_model.text(4, "org.example");
  of_model.integer(5, 7);
  of_model.text(6, "Drops what is negative.");
  const std::string text =
      onnx::serialize_model({.graph = g.shared(), .ir_version = 10, .extra = of_model.str()});

  const Engine built = build(std::as_bytes(std::span(text)));
  for (const Engine& engine : {built, load(built.to_bytes())}) {
    EXPECT_EQ(engine.metadata().domain, "org.example");
    EXPECT_EQ(engine.metadata().version, 7);
    EXPECT_EQ(engine.metadata().description, "Drops what is negative.");
    EXPECT_EQ(engine.metadata().graph_description, "One layer.");
  }
}

}  // namespace
}  // namespace ferrule::testing
