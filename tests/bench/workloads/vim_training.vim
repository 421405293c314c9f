" Training for Vim: a refactoring session on C files. Substitutions, indentation, syntax highlighting and scripting.
function CountWords(lines)
    let counts = {}
    for line in a:lines
        for word in split(line, '\W\+')
            let counts[word] = get(counts, word, 0) + 1
        endfor
    endfor
    return sort(items(counts), {left, right -> right[1] - left[1]})[:9]
endfunction

function ListHighlights(first, last)
    let names = []
    for number in range(a:first, a:last)
        call add(names, synIDattr(synID(number, max([1, indent(number) + 1]), 1), 'name'))
    endfor
    return uniq(sort(names))
endfunction

let files = ['lstring.c', 'ltablib.c', 'lfunc.c', 'lundump.c', 'ltm.c']
let output = []
for round in range(rounds)
    enew!
    call setline(1, readfile(sources .. '/' .. files[round % len(files)]))
    setlocal cindent shiftwidth=4 expandtab textwidth=72
    silent! %s/\<lua\(\u\)_\(\w\+\)/\L\1_\u\2/g
    silent! global/^#include/move 0
    silent normal! gg=G
    silent! global/(.*)/execute "normal! f(yi(A // \<C-R>0"
    syntax clear
    unlet! b:current_syntax
    execute 'source' runtime .. '/syntax/c.vim'
    call add(output, string([CountWords(getline(1, '$')), ListHighlights(1, 120)]))
    silent normal! 20Ggq20j
    call add(output, sha256(join(getline(1, '$'), "\n")))
    silent undo
endfor
call writefile(output, '/dev/stdout', 'a')
qall!
