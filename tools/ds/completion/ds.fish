function __ds_complete
    set -l before (commandline -opc | string match -v '')
    set -l word (commandline -ct)
    $before[1] complete $before[2..] "$word" 2>/dev/null
end
complete -c ds -a '(__ds_complete)'
