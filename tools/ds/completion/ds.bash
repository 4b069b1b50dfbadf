# shellcheck shell=bash
# Completion of `ds` in bash. Where `ds complete` offers nothing, files are offered.

_ds() {
  local words typed=${COMP_LINE:0:COMP_POINT}
  read -ra words <<< "$typed"
  [[ $typed != *[[:space:]] ]] || words+=("")
  mapfile -t COMPREPLY < <("$1" complete "${words[@]:1}" 2> /dev/null)
  # Bash replaces only what follows a colon, as in std:box.
  [[ ${words[-1]} != *:* || $COMP_WORDBREAKS != *:* ]] || COMPREPLY=("${COMPREPLY[@]#*:}")
}
complete -o default -F _ds ds
