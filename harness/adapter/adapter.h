// The adapter is the only code that includes llama.h or ggml.h. The files beside this one are
// compiled on first use against the build under test, and loaded by worker processes only.
#pragma once

#include "model/llama_api.h"
#include "quant/ggml_api.h"

namespace quantgate {

class Adapter {
  public:
    virtual Ggml& ggml() = 0;
    virtual Llama& llama() = 0;

    /// Starts the backends, and returns a line for each device: its name, "gpu" or "other", and its
    /// description, between tabs. A GGML_BACKEND_DL build's are in `folder`; unless it is empty,
    /// `cpu_library` is the one to load. Backends do not survive a fork, so this is for the process
    /// that will use them.
    virtual const char* start(const char* folder, const char* cpu_library) = 0;
    /// Unloads all that `device` ("cpu", "blas" or a device's name) does not need. False if the
    /// build has no such device.
    virtual bool select(const char* device) = 0;

  protected:
    ~Adapter() = default;
};

}  // namespace quantgate

extern "C" quantgate::Adapter* quantgate_adapter();
