// Shell completion, from the same parser that reads the command line.

#include "runtime/config/Operators.h"
#include "tools/ds/Commands.h"

#include <iostream>

namespace ds {
namespace {

/// From a type name such as "TEXT:{none,deflate}".
Words choicesOf(const CLI::Option &option) {
  std::string type = option.get_type_name();
  size_t open = type.find('{');
  return open == std::string::npos
             ? Words()
             : CLI::detail::split(
                   type.substr(open + 1, type.find('}') - open - 1), ',');
}

Words servicesIn(const Path &output) {
  Words names;
  for (std::error_code ignored; const Path &each : listFolder(output))
    if (std::string name = each.filename();
        !name.starts_with('.') && std::filesystem::is_directory(each, ignored))
      names.push_back(name);
  return names;
}

Words candidates(const CLI::App &command, const Words &before,
                 const std::string &word) {
  Words found, positionals;
  const CLI::Option *pending = nullptr;
  for (const std::string &each : before)
    if (each == "--")
      return {};
    else if (std::exchange(pending, nullptr))
      continue;
    else if (!each.starts_with('-'))
      positionals.push_back(each);
    else if (const CLI::Option *option = command.get_option_no_throw(each);
             option && option->get_items_expected_min() > 0)
      pending = option;

  size_t place = 0;
  for (const CLI::Option *option : command.get_options())
    if (option->get_positional() && place++ == positionals.size() && !pending &&
        !word.starts_with('-'))
      pending = option;
    else if (word.starts_with('-'))
      for (const std::string &name : option->get_lnames())
        found.push_back("--" + name);
  if (word.starts_with("std"))
    for (const std::string &name : standardOperators())
      found.push_back("std:" + name);
  if (!pending || !found.empty())
    return found;
  std::string name = pending->get_name();
  return !positionals.empty() &&
                 (name == "SERVICE" || name == "--service" || name == "--from")
             ? servicesIn(positionals[0])
             : choicesOf(*pending);
}

struct CompletionCommand {
  std::string shell;

  void addOptions(CLI::App &app) {
    app.add_option("SHELL", shell, "Your shell")
        ->check(CLI::IsMember({"bash", "fish", "zsh"}))
        ->required();
  }

  int run() const {
    Expected<std::string> script = readFile(
        installPrefix() / "share/dataservices/completion" / ("ds." + shell),
        1 << 20);
    if (!script)
      return fail(script.error());
    std::cout << *script;
    return 0;
  }
};

} // namespace

Words complete(const CLI::App &app, const Words &words) {
  Words found;
  std::string word = words.empty() ? "" : words.back();
  for (const CLI::App *command : app.get_subcommands({}))
    if (words.size() <= 1)
      found.push_back(command->get_name());
    else if (command->get_name() == words[0])
      found = candidates(*command, {words.begin() + 1, words.end() - 1}, word);
  if (words.size() <= 1 && word.starts_with('-'))
    found = {"--help", "--version"};
  std::erase_if(
      found, [&](const std::string &each) { return !each.starts_with(word); });
  return found;
}

void addCompletionCommand(Commands &commands) {
  commands.add(CompletionCommand(), "completion",
               "Print the script that completes these in a shell",
               {"source <(ds completion bash)", "ds completion fish | source"});
}

} // namespace ds
