#include "harness/checks/perform_job.h"

#include "harness/checks/all_jobs.h"

namespace quantgate {
namespace {

using Performer = std::string (*)(std::string_view, Workspace&);

template <typename T> std::string perform_encoded(std::string_view bytes, Workspace& space) {
    const typename T::Answer answer = perform(wire::decode<T>(bytes), space);
    return wire::encode(answer);
}

template <typename... T> std::map<std::string, Performer> performers(std::tuple<T...>* /*jobs*/) {
    return {{typeid(T).name(), perform_encoded<T>}...};
}

}  // namespace

std::string perform_job(const std::string& name, std::string_view bytes, Workspace& space) {
    static const auto table = performers(static_cast<AllJobs*>(nullptr));
    return table.at(name)(bytes, space);
}

}  // namespace quantgate
