# Completes from dllama's own output, so it is never out of date.
# shellcheck shell=bash
_dllama() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices
  if ((COMP_CWORD == 1)); then
    choices=$("$1" --help | sed -n '/^Subcommands/I,$s/^  \([a-z]\+\) .*/\1/p')
  elif [[ $word == -* ]]; then
    choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -E '^ +-' | grep -oE -- '--[a-z-]+')
  elif [[ $previous == --model && -z $(compgen -f -- "$word") ]]; then
    choices=$("$1" info | sed -n '/^Short names/,$s/^  \([^ ]\+\) .*/\1/p')
  elif [[ $previous == --* ]]; then
    choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | awk -v flag="$previous" '$1 == flag && $2 ~ /^[a-z].*\|/ { gsub(/\|/, " ", $2); print $2 }')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _dllama dllama
