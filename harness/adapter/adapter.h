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

    /// Starts the backends and unloads all that `device` ("cpu", "blas" or a device's name) does
    /// not need. If the build has no such device, returns the names of those that it has; else
    /// null. Backends do not survive a fork, so this is for the process that will use them.
    virtual const char* select_device(const char* device, const char* backend_folder) = 0;

  protected:
    ~Adapter() = default;
};

}  // namespace quantgate

extern "C" quantgate::Adapter* quantgate_adapter();
