#compdef ds

_ds() {
  local -a offers
  offers=(${(f)"$(${words[1]} complete "${(@)words[2,CURRENT]}" 2> /dev/null)"})
  compadd -a offers || _files
}
if [[ $funcstack[1] == _ds ]]; then _ds; else compdef _ds ds; fi
