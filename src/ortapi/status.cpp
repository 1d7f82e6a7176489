#include "ortapi/status.h"

#include "ortapi/table.h"

namespace ferrule::ortapi {
namespace {

/// Returned when there is no memory to allocate a status. It is never freed.
OrtStatus no_memory_status{OrtErrorCode::Fail, "out of memory"};

OrtStatus* make_status(OrtErrorCode code, std::initializer_list<const char*> parts) noexcept try {
  std::string message;
  for (const char* part : parts) message += part;
  return new OrtStatus{code, std::move(message)};
} catch (const std::exception&) {
  return &no_memory_status;
}

OrtErrorCode usual_code(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidArgument:
      return OrtErrorCode::InvalidArgument;
    case ErrorKind::InvalidModel:
      return OrtErrorCode::InvalidGraph;
    case ErrorKind::Unsupported:
      return OrtErrorCode::NotImplemented;
    default:
      return OrtErrorCode::Fail;
  }
}

}  // namespace

void throw_refusal(OrtErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Refusal(code, fmt::vformat(format, args));
}

OrtStatus* status_of_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return make_status(refusal.code(), {function, ": ", refusal.what()});
  } catch (const Error& error) {
    return make_status(usual_code(error.kind()), {function, ": ", error.what()});
  } catch (const std::bad_alloc&) {
    return &no_memory_status;
  } catch (const std::exception& error) {
    return make_status(OrtErrorCode::RuntimeException, {function, ": ", error.what()});
  } catch (...) {
    return make_status(OrtErrorCode::Fail, {function, ": a callback threw an exception"});
  }
}

OrtStatus* status_of_missing(const char* function) noexcept {
  return make_status(OrtErrorCode::NotImplemented,
                     {function,
                      " is not implemented by Ferrule, which stands in for ONNX Runtime here. Do "
                      "without it, or use ONNX Runtime's own library."});
}

void fill_status_slots(OrtApi& api) {
  api.CreateStatus = [](OrtErrorCode code, const char* message) {
    return make_status(code, {message == nullptr ? "" : message});
  };
  api.GetErrorCode = [](const OrtStatus* status) {
    return status == nullptr ? OrtErrorCode::Ok : status->code;
  };
  api.GetErrorMessage = [](const OrtStatus* status) {
    return status == nullptr ? "" : status->message.c_str();
  };
  api.ReleaseStatus = [](OrtStatus* status) {
    if (status != &no_memory_status) delete status;
  };
}

}  // namespace ferrule::ortapi
