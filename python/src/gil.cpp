#include "gil.h"

#include <unistd.h>

#include <stdexcept>

namespace ferrule::python {
namespace {

/// Before 3.14, Python ends a daemon thread that wants the lock during exit by unwinding its stack,
/// which would run our destructors without the lock or abort in a noexcept one. This parks such a
/// thread instead, as later versions do. It stays out of line so that its clean-up is kept.
[[gnu::noinline]] void park_if_ended(FunctionRef<void()> python_call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) pause();
    }
  } guard;
  python_call();
  guard.returned = true;
}

}  // namespace

void without_gil(FunctionRef<void()> action) {
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() {
      park_if_ended([this] { PyEval_RestoreThread(state); });
    }
  } const released;
  action();
}

void with_gil(FunctionRef<void()> action) {
  if (Py_IsInitialized() == 0) throw std::runtime_error("Python is exiting");
  struct Acquired {
    PyGILState_STATE state{};
    Acquired() {
      park_if_ended([this] { state = PyGILState_Ensure(); });
    }
    ~Acquired() { PyGILState_Release(state); }
  } const acquired;
  action();
}

nb::object call(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  park_if_ended([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

std::shared_ptr<PyObject> share(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* shared) {
            try {
              with_gil([&] { Py_DECREF(shared); });
            } catch (const std::runtime_error&) {
              return;  // Python is exiting, and takes the object with it.
            }
          }};
}

}  // namespace ferrule::python
