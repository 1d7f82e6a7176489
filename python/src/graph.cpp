// The editor, for the classes of ferrule/graph. A graph keeps the global lock while it works, which
// is what makes it safe to share between Python's threads.
#include "ferrule/graph.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "descriptions.h"
#include "values.h"

namespace ferrule::python {
namespace {

using Text = nb::handle;

/// `kind` is as ferrule/graph/_views.py has chosen it.
void set_attribute(Node& node, Text name, const std::string& kind, nb::handle value) {
  Lenders lenders;
  NodeAttributes::Content content;
  if (kind == "int") content = nb::cast<int64_t>(value);
  if (kind == "float") content = static_cast<float>(nb::cast<double>(value));
  if (kind == "text") content = from_text(value);
  if (kind == "tensor") content = from_array(value, lenders);
  if (kind == "ints") content = nb::cast<std::vector<int64_t>>(value);
  if (kind == "floats") {
    const auto numbers = nb::cast<std::vector<double>>(value);
    content = std::vector<float>(numbers.begin(), numbers.end());
  }
  if (kind == "texts") content = from_texts(value);
  node.set_attribute(from_text(name), content);
}

/// Each size is a number, a name or None; so may the whole shape be.
ValueType tensor_type(nb::handle dtype, nb::handle shape) {
  ValueType type{.kind = Value::Kind::Tensor, .element_type = from_dtype(dtype)};
  if (shape.is_none()) return type;
  std::vector<Axis>& axes = type.shape.emplace();
  for (const nb::handle size : shape) {
    axes.push_back(nb::isinstance<nb::str>(size)
                       ? Axis{.name = from_text(size)}
                       : Axis{.size = nb::cast<std::optional<int64_t>>(size)});
  }
  return type;
}

Values feeds_for(const Graph& graph, const nb::dict& feeds, Lenders& lenders) {
  Values inputs;
  for (const auto [key, object] : feeds) {
    const std::string name = from_text(key);
    try {
      inputs[name] =
          from_python(object, graph.find(name) ? graph.describe(name).type : ValueType(), lenders);
    } catch (const Error& error) {
      throw Error(error.kind(), "input \"" + name + "\": " + error.what());
    }
  }
  return inputs;
}

void bind_node(nb::module_& module) {
  nb::class_<Node>(module, "Node")
      .def("name", [](const Node& node) { return to_text(node.name()); })
      .def("set_name", [](Node& node, Text name) { node.set_name(from_text(name)); })
      .def("op_type", [](const Node& node) { return to_text(node.op_type()); })
      .def("set_op_type", [](Node& node, Text type) { node.set_op_type(from_text(type)); })
      .def("domain", [](const Node& node) { return to_text(node.domain()); })
      .def("inputs", [](const Node& node) { return to_texts(node.inputs()); })
      .def("set_inputs", [](Node& node, nb::handle names) { node.set_inputs(from_texts(names)); })
      .def("outputs", [](const Node& node) { return to_texts(node.outputs()); })
      .def("set_outputs", [](Node& node, nb::handle names) { node.set_outputs(from_texts(names)); })
      .def("attributes", [](const Node& node) { return attributes_to_python(node.attributes()); })
      .def("set_attribute", set_attribute)
      .def("erase_attribute", [](Node& node, Text name) { node.erase_attribute(from_text(name)); })
      .def("has_value", &Node::has_value)
      .def("value", [](const Node& node) { return to_array(node.value()); })
      .def("set_value",
           [](Node& node, nb::handle array) {
             Lenders lenders;
             node.set_value(from_array(array, lenders));
           })
      .def("is_same", &Node::operator==)
      .def("hash", [](const Node& node) { return std::hash<Node>()(node); });
}

void bind_edits(nb::class_<Graph>& graphs) {
  using nb::arg;
  graphs
      .def("add_node", [](Graph& graph, Text name,
                          Text type) { return graph.add_node(from_text(name), from_text(type)); })
      .def("add_initializer",
           [](Graph& graph, Text name, nb::handle array) {
             Lenders lenders;
             return graph.add_initializer(from_text(name), from_array(array, lenders));
           })
      .def(
          "add_placeholder",
          [](Graph& graph, Text name, nb::handle dtype, nb::handle shape) {
            return graph.add_placeholder(from_text(name), tensor_type(dtype, shape));
          },
          arg("name"), arg("dtype"), arg("shape").none())
      .def(
          "add_output",
          [](Graph& graph, Text name, nb::handle dtype, nb::handle shape) {
            graph.add_output(from_text(name), tensor_type(dtype, shape));
          },
          arg("name"), arg("dtype"), arg("shape").none())
      .def("set_outputs",
           [](Graph& graph, nb::handle names) { graph.set_outputs(from_texts(names)); })
      .def("insert_node",
           [](Graph& graph, Text anchor, const Node& node, size_t index, bool is_after) {
             graph.insert_node(from_text(anchor), node, index,
                               is_after ? Graph::Side::After : Graph::Side::Before);
           })
      .def(
          "del_node",
          [](Graph& graph, Text name, const std::optional<std::map<size_t, size_t>>& maps) {
            maps ? graph.del_node(from_text(name), *maps) : graph.del_node(from_text(name));
          },
          arg("name"), arg("maps").none())
      .def("connection",
           [](Graph& graph, Text previous, size_t output, Text next, size_t input) {
             graph.connection(from_text(previous), output, from_text(next), input);
           })
      .def("replace",
           [](Graph& graph, Text name, const Node& node) { graph.replace(from_text(name), node); })
      .def("replace_pattern",
           [](Graph& graph, const std::string& pattern, nb::handle patch) {
             if (nb::isinstance<nb::str>(patch))
               return graph.replace_pattern(pattern, from_text(patch));
             return graph.replace_pattern(pattern, [&](const Graph::Bindings& bindings) {
               nb::dict tensors;
               for (const auto& [name, tensor] : bindings) tensors[to_text(name)] = to_text(tensor);
               return from_text(patch(tensors));
             });
           })
      .def("rename", [](Graph& graph, Text tensor,
                        Text name) { graph.rename(from_text(tensor), from_text(name)); })
      .def("fix_named", [](Graph& graph, Text name,
                           int64_t size) { graph.fix_dimension(from_text(name), size); })
      .def("fix_axis", [](Graph& graph, Text input, size_t axis,
                          int64_t size) { graph.fix_dimension(from_text(input), axis, size); })
      .def("free_axis",
           [](Graph& graph, Text input, size_t axis, Text name, nb::handle keep) {
             graph.free_dimension(from_text(input), axis, from_text(name), from_texts(keep));
           })
      .def("cleanup", &Graph::cleanup)
      .def("simplify", [](Graph& graph, nb::handle notice) {
        graph.simplify({.notice = [&](const std::string& text) { notice(to_text(text)); }});
      });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_node(module);
  nb::class_<Graph> graphs(module, "Graph");
  graphs
      .def("__init__",
           [](Graph* graph, nb::handle source) {
             if (!nb::isinstance<nb::bytes>(source)) {
               new (graph) Graph(from_text(source));
               return;
             }
             const auto bytes = nb::borrow<nb::bytes>(source);
             new (graph)
                 Graph(std::span(static_cast<const std::byte*>(bytes.data()), bytes.size()));
           })
      .def("find", [](const Graph& graph, Text name) { return graph.find(from_text(name)); })
      .def("get_nodes",
           [](const Graph& graph, Text type) { return graph.get_nodes(from_text(type)); })
      .def("get_next_nodes",
           [](const Graph& graph, Text name) { return graph.get_next_nodes(from_text(name)); })
      .def("inputs", [](const Graph& graph) { return to_texts(graph.inputs()); })
      .def("outputs", [](const Graph& graph) { return to_texts(graph.outputs()); })
      .def("describe",
           [](const Graph& graph, Text tensor) {
             const ValueInfo info = graph.describe(from_text(tensor));
             return describe(info.name, info.type);
           })
      .def("extract",
           [](const Graph& graph, nb::handle inputs, nb::handle outputs) {
             return graph.extract(from_texts(inputs), from_texts(outputs));
           })
      .def("clone", &Graph::clone)
      .def("run",
           [](const Graph& graph, const nb::dict& feeds) {
             Lenders lenders;
             Values outputs = graph.run(feeds_for(graph, feeds, lenders));
             nb::dict results;
             for (auto& [name, value] : outputs)
               results[to_text(name)] = to_python(std::move(value));
             return results;
           })
      .def("dump",
           [](const Graph& graph, const nb::dict& feeds, Text folder) {
             Lenders lenders;
             graph.dump(feeds_for(graph, feeds, lenders), from_text(folder));
           })
      .def("save", [](const Graph& graph, Text path) { graph.save(from_text(path)); })
      .def("to_bytes", [](const Graph& graph) {
        const std::vector<std::byte> bytes = graph.to_bytes();
        return nb::bytes(bytes.data(), bytes.size());
      });
  bind_edits(graphs);
}

}  // namespace ferrule::python
