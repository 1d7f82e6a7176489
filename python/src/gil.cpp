#include "gil.h"

#include <chrono>
#include <stdexcept>
#include <thread>

namespace ferrule::python {
namespace {

/// Before 3.14, a daemon thread that asks for the GIL while Python exits is ended by unwinding its
/// stack. That would run our destructors without the GIL, or abort in a noexcept function. This
/// blocks the thread for ever instead, as later versions do. It is not inlined, so that the
/// compiler keeps the guard's unwinding code.
[[gnu::noinline]] void park_if_ended(FunctionRef<void()> python_call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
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
              return;  // Python is exiting, so the object need not be released.
            }
          }};
}

}  // namespace ferrule::python
