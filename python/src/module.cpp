#include "bindings.h"
#include "values.h"

NB_MODULE(_core, module) {
  // Registered operators last for good, and with them whatever their functions refer to.
  nanobind::set_leak_warnings(false);
  ferrule::python::initialize_values();
  ferrule::python::bind_engine(module);
  ferrule::python::bind_graph(module);
  ferrule::python::bind_operators(module);
  ferrule::python::bind_raw_memory(module);
  ferrule::python::bind_stream(module);
  ferrule::python::bind_table(module);
  ferrule::python::bind_text(module);
  ferrule::python::bind_tools(module);
}
