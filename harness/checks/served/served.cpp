#include "harness/checks/served/served.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/score.h"
#include "harness/checks/served/causes.h"
#include "harness/config/selection.h"
#include "harness/record/served.h"

namespace quantgate {
namespace {

/// The last one that the text names, as in "model-q4_k_m.gguf" or "Q4_K - Medium".
std::string preset_in(const std::string& text, const Capabilities& build) {
    const std::string words =
        std::regex_replace(" " + lower(text) + " ", std::regex(" - ([sml])[a-z]+"), "_$1");
    std::tuple<size_t, size_t, std::string> last;
    for (const auto& [preset, id] : build.presets) {
        if (const size_t at = words.rfind(lower(preset));
            at != std::string::npos && std::isalnum(static_cast<uint8_t>(words[at - 1])) == 0 &&
            std::isalnum(static_cast<uint8_t>(words[at + preset.size()])) == 0) {
            last = std::max(last, {at, preset.size(), preset});
        }
    }
    return std::get<2>(last);
}

/// `estimated` figures have no tail: a single token's estimate says little.
Result result_of(std::span<const std::vector<TokenScore>> replies, bool estimated,
                 bool by_choices) {
    Result result;
    std::vector<TokenScore> all;
    std::vector<size_t> sizes;
    Sha256 hash;
    for (const std::vector<TokenScore>& reply : replies) {
        all.insert(all.end(), reply.begin(), reply.end());
        sizes.push_back(reply.size());
        result.chunks.push_back(reply.empty() ? ChunkRecord{.same_top = 1} : record_of(reply));
        hash.add(wire::encode(reply));
    }
    if (all.empty()) {
        return {.status = Status::skipped, .detail = "no reply could be scored"};
    }
    Metrics figures = summarize(all);
    figures.merge(errors_by_chunk(all, sizes));
    std::erase_if(figures, [&](const auto& entry) {
        return !matches_one_of(estimated ? "tokens kld_mean* same_top*" : "tokens kld_* same_top*",
                               entry.first);
    });
    result.figures = with_columns(Scores(), figures);
    result.control.chunk_budget = std::ssize(replies);
    result.hashes["logits"] = hash.finish();
    // Rounding sends a text another way, as it sends a token to another expert.
    for (const Margin margin : {Margin::gross, Margin::tail}) {
        result.margins[margin] = rule_of(margin).with_experts;
    }
    result.margins[Margin::unproven_loss] = by_choices ? 2 : 1;
    return result;
}

void describe(const Interview& all, const ServerFacts& facts, const ModelInputs& model, Run& run) {
    Fields& protocol = run.protocols[model.scope] = model.protocol;
    std::erase_if(protocol, [](const auto& field) {
        return matches_one_of("flash_attention imatrix kv_types", field.first);
    });
    const bool by_choices = all.dialect.by_choices();
    protocol["device"] = kServer;
    protocol["scoring"] = by_choices ? kByChoices : "log-probabilities";
    protocol["route"] = all.dialect.route == Route::chat ? "chat" : "text";
    protocol["chunks"] = std::to_string(all.scored.size());
    Sha256 prompts;
    std::ranges::for_each(all.scored, [&](const Exchange& one) {
        prompts.add(cache_key(one.ask.messages, one.ask.tokens));
    });
    protocol["prompts"] = prompts.finish();
    run.provenance.insert(model.facts.begin(), model.facts.end());
    run.provenance[fact_name("file", model.scope / kServer)] =
        facts.model.empty() ? "the server" : facts.model + " (served)";
    run.provenance[kServer] = facts.program.empty() ? "an OpenAI server" : facts.program;
    run.warnings.push_back(
        by_choices
            ? "the server gives no log-probabilities, so KLD is inferred from how far below its "
              "own the reference puts each greedy choice. That cannot see a change that keeps the "
              "best token, such as a wrong temperature, and is good only to a factor of about 2"
            : fmt::format("KLD is exact over the server's {} likeliest tokens, and estimated from "
                          "its draws for the others. Of tokens that it neither lists nor draws, "
                          "only the sum is seen",
                          all.dialect.top));
}

Followed follow(ModelSteps& steps, const ModelInputs& model, const Interview& all,
                const std::vector<ModelFile>& files) {
    std::vector<Exchange> exchanges = all.scored;
    for (const auto* more : {&all.probes, &all.chats}) {
        exchanges.insert(exchanges.end(), more->begin(), more->end());
    }
    Followed followed = steps.run_or_throw(
        FollowJob{model.files.source, files, model.settings,
                  store_input(steps.folder() / "exchanges", wire::encode(exchanges)),
                  all.scored.size()},
        "scoring the replies");
    for (std::vector<TokenScore>& reply : followed.server) {
        for (TokenScore& score : reply) {
            score.kld *= all.dialect.by_choices() ? followed.tally.scale_of_choices() : 1;
        }
    }
    return followed;
}

ModelInputs only_model(const Suite& suite, const TestedBuild& build, Run& run) {
    std::vector<ModelInputs> models =
        read_models(suite, build.target(), build.capabilities(), nullptr, run.warnings);
    if (models.size() != 1 || is_encoder(*models[0].files.gguf)) {
        throw Error("--server takes a model that generates text, one corpus and one type of cache");
    }
    return std::move(models[0]);
}

}  // namespace

ServedRun measure_server(const TestedBuild& build, const Suite& suite, const ServerOptions& options,
                         const SelectionOptions& selection) {
    Server server(options.url, options.model, options.timeout);
    const Capabilities& offered = build.capabilities();
    std::string preset = options.preset.empty() ? "" : offered.preset(options.preset);
    for (const std::string& text : {server.facts().model, server.facts().preset}) {
        preset = preset.empty() ? preset_in(text, offered) : preset;
    }
    Run run{.provenance = build.provenance(), .warnings = build.warnings()};
    ModelInputs model = only_model(suite, build, run);
    model.files.uploads.erase(kServer);
    const CaseId id = model.scope / kServer;
    run.provenance["suite"] = suite.name;
    run.selection = select(selection, {});
    run.selection.scopes = {model.scope};
    Fields ids{{id, kServer}};
    std::ranges::for_each(kServerChecks, [&](const auto& one) { ids[id / one.first] = kServer; });
    std::vector<ModelFile> files;
    for (const auto& [name, upload] : model.files.uploads) {
        files.push_back({model.files.source, upload.input});
        ids[model.scope / name] = upload.type;
    }
    require_each_selects(selection, {}, ids);
    if (!preset.empty()) {
        files.push_back(
            {.source = model.files.source, .recipe = Mix{.preset = preset}, .is_static = true});
    }

    ModelSteps steps(build, model);
    ServerPrompts prompts(steps, model);
    const Interview all =
        interview(server, prompts, model, build,
                  {options.url, options.in_flight, run.selection.covers(id / "context", kServer)});
    const Followed followed = follow(steps, model, all, files);
    describe(all, server.facts(), model, run);
    const auto add = [&](const CaseId& own, Kind kind, Result result) {
        result.id = own;
        result.type = ids.at(own);
        result.kind = kind;
        if (run.selection.covers(own, result.type)) {
            run.results[own] = std::move(result);
        }
    };
    const bool by_choices = all.dialect.by_choices();
    Result scored =
        result_of(std::span(followed.server).first(all.scored.size()), true, by_choices);
    for (size_t i = 0; const auto& [name, upload] : model.files.uploads) {
        add(model.scope / name, Kind::score, result_of(followed.files[i++], false, by_choices));
    }
    ServerDiagnosis found = all.trouble.empty() ? diagnose(all, followed, *model.files.gguf, preset)
                                                : ServerDiagnosis();
    if (!found.nonsense.empty()) {
        found.checks.clear();
    }
    for (const auto& [name, check] : found.checks) {
        Result result{.status = check.status, .detail = check.detail};
        if (check.status == Status::fault) {
            result.cause = cause_of_check(name);
        } else if (check.status == Status::ok) {
            result.hashes["output"] = sha256(name);  // two passes are alike, whatever their figures
        }
        if (check.spoils_figures) {
            scored = result;
        }
        run.warnings.insert(run.warnings.end(), check.warning.empty() ? 0 : 1, check.warning);
        add(id / name, Kind::generation, result);
    }
    add(id, Kind::score, scored);
    return {std::move(run),
            found.nonsense.empty()
                ? all.trouble
                : "the server answers nonsense, or as another model would: " + found.nonsense};
}

}  // namespace quantgate
