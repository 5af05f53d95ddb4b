#pragma once

// Tells apart the reasons for which a server is not the model.

#include "harness/checks/served/following.h"
#include "harness/checks/served/interview.h"

namespace quantgate {

struct ServerCheck {
    Status status = Status::ok;
    std::string detail;
    bool spoils_figures = false;  ///< The scored replies are affected, so they measure this.
    std::string warning;
};

struct ServerDiagnosis {
    std::map<std::string, ServerCheck> checks;  ///< By the names of kServerChecks.
    std::string nonsense;  ///< If not empty, why the replies cannot be judged at all.
};

/// Over all positions; 0 if there are none.
double mean_kld(std::span<const std::vector<TokenScore>> scores);

/// `followed` has the scored exchanges, then the probes, then the chats. If there is a `preset`,
/// its last file is that.
ServerDiagnosis diagnose(const Interview& interview, const Followed& followed,
                         const Gguf& reference, const std::string& preset);

}  // namespace quantgate
