#include "model/questions.h"

#include <nlohmann/json.hpp>
#include <random>

#include "base/table.h"
#include "base/text.h"

namespace quantgate {
namespace {

using Lines = std::vector<std::string>;

Question hellaswag_task(const std::string& context, std::string_view label, const Lines& endings,
                        const std::string& place) {
    if (label.size() != 1 || label[0] < '0' || label[0] > '3' || endings.size() != 4) {
        throw Error(
            "{}: expected a HellaSwag task: a context, an answer from 0 to 3, and four endings",
            place);
    }
    Question question{.answer = static_cast<size_t>(label[0] - '0')};
    for (const std::string& ending : endings) {
        question.choices.push_back({fmt::format("{} {}", context, ending)});
    }
    return question;
}

/// Takes out wikiHow's markers, as the makers of the six-line form did.
std::string without_markers(const std::string& marked) {
    const std::string text = replace_all(marked, " [title]", ". ");
    std::string plain;
    size_t start = 0;
    for (size_t open = 0, close = 0; (open = text.find('[', start)) != std::string::npos &&
                                     (close = text.find(']', open)) != std::string::npos;
         start = close + 1) {
        plain += text.substr(start, open - start);
    }
    return std::string(trim(replace_all(plain + text.substr(start), "  ", " ")));
}

Question hellaswag_json(const std::string& line, const std::string& place) {
    try {
        const auto item = nlohmann::json::parse(line);
        Lines endings = item.at("endings");
        std::ranges::transform(endings, endings.begin(), without_markers);
        const auto& label = item.at("label");
        return hellaswag_task(without_markers(item.at("activity_label").get<std::string>() + ": " +
                                              item.at("ctx").get<std::string>()),
                              label.is_number() ? label.dump() : label.get<std::string>(), endings,
                              place);
    } catch (const nlohmann::json::exception& error) {
        throw Error("{}: not a HellaSwag task with activity_label, ctx, endings and label: {}",
                    place, error.what());
    }
}

/// 1 or 2, or else 0.
int winogrande_answer(std::string_view cell) {
    const double number = parse_number(trim(cell)).value_or(0);
    return number == 1 ? 1 : number == 2 ? 2 : 0;
}

std::optional<Question> winogrande_row(const std::string& line) {
    for (const char separator : {',', ';', '\t'}) {
        Lines cells = split_cells(line, separator).value_or(Lines());
        std::erase(cells, "");
        if (cells.size() < 4 || winogrande_answer(cells.back()) == 0) {
            continue;
        }
        const std::string& sentence = cells[cells.size() - 4];
        if (const size_t blank = sentence.find('_'); blank != std::string::npos) {
            Question question{.answer = winogrande_answer(cells.back()) - 1U};
            for (const std::string& option : {cells[cells.size() - 3], cells[cells.size() - 2]}) {
                const std::string stem = sentence.substr(0, blank) + option;
                question.choices.push_back({stem + sentence.substr(blank + 1), stem});
            }
            return question;
        }
    }
    return std::nullopt;
}

}  // namespace

std::vector<Question> read_hellaswag(const std::string& text, const std::string& file,
                                     size_t count) {
    const bool json = trim(text).starts_with('{');
    std::vector<Question> all;
    Lines task;
    for (size_t number = 1; const std::string& line : lines_of(text)) {
        const std::string place = fmt::format("{}:{}", file, number++);
        if (trim(line).empty()) {
            continue;
        }
        if (json) {
            all.push_back(hellaswag_json(line, place));
        } else if (task.push_back(line); task.size() == 6) {
            all.push_back(
                hellaswag_task(task[0], trim(task[1]), {task.begin() + 2, task.end()}, place));
            task.clear();
        }
    }
    if (all.empty() || !task.empty()) {
        throw Error("{} is not whole HellaSwag tasks of six lines each", file);
    }
    std::mt19937 random(1);
    std::vector<Question*> left(all.size());
    std::ranges::transform(all, left.begin(), [](Question& question) { return &question; });
    std::vector<Question> chosen;
    while (chosen.size() < count && !left.empty()) {
        const auto place = left.begin() + std::uniform_int_distribution<ptrdiff_t>(
                                              0, std::ssize(left) - 1)(random);
        chosen.push_back(std::move(**place));
        left.erase(place);
    }
    return chosen;
}

std::vector<Question> read_winogrande(const std::string& text, const std::string& file,
                                      size_t count) {
    std::vector<Question> all;
    for (size_t number = 1; const std::string& line : lines_of(text)) {
        const bool empty = line.find_first_not_of(" \t\r,;") == std::string::npos;
        const bool heading = all.empty() && line.find(" _") == std::string::npos &&
                             winogrande_answer(line.substr(line.find_last_of(",;\t") + 1)) == 0;
        if (auto question = winogrande_row(line)) {
            all.push_back(std::move(*question));
        } else if (!empty && !heading) {
            throw Error(
                "{}:{}: expected a Winogrande task: a sentence with a _, two options, and 1 or 2",
                file, number);
        }
        ++number;
    }
    if (all.empty()) {
        throw Error(
            "{} has no Winogrande tasks: rows of a sentence with a _, two options, and 1 or 2",
            file);
    }
    if (count >= all.size()) {
        return all;
    }
    all.pop_back();  // llama-perplexity never sees the last row, and its sample depends on the
                     // count
    std::mt19937 random(1);
    std::vector<Question> chosen;
    while (chosen.size() < count) {
        const float share = 0x1p-32F * static_cast<float>(random());
        std::swap(all[std::min(static_cast<size_t>(share * static_cast<float>(all.size())),
                               all.size() - 1)],
                  all.back());
        chosen.push_back(std::move(all.back()));
        all.pop_back();
    }
    return chosen;
}

}  // namespace quantgate
