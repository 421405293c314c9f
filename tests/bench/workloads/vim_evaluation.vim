" Evaluation for Vim: editing documentation and a header. Formatting, searches, sorting, JSON and Lua highlighting.
function IndexTags()
    let tags = []
    call cursor(1, 1)
    while search('[*|][-_.a-z0-9]\+[*|]', 'W')
        call add(tags, #{name: matchstr(getline('.'), '[-_.a-z0-9]\+', col('.')), line: line('.')})
    endwhile
    return json_decode(json_encode(tags))
endfunction

function MeasureLines(lines)
    let widths = map(filter(copy(a:lines), '!empty(trim(v:val))'), {_, line -> strdisplaywidth(line)})
    let total = 0
    for width in widths
        let total += width % 7 ? width : -1
    endfor
    return printf('%d %d %d', total, min(widths), max(widths))
endfunction

let output = []
for round in range(rounds)
    enew!
    call setline(1, readfile(runtime .. printf('/doc/usr_%02d.txt', 2 + round % 9)))
    setlocal textwidth=60 nocindent
    call add(output, string(IndexTags()[-3:]) .. MeasureLines(getline(1, '$')))
    silent! %s/\v<(\a)(\a{5,})>/\=toupper(submatch(1)) .. submatch(2)/g
    silent normal! gggqG
    silent! global/:$/normal! 0wdwA!
    silent! vglobal/\S/delete
    %sort i
    call append(0, readfile(sources .. '/lzio.c') + readfile(sources .. '/lctype.h'))
    setlocal cindent shiftwidth=2
    silent normal! gg=150j
    syntax clear
    unlet! b:current_syntax
    execute 'source' runtime .. '/syntax/lua.vim'
    call add(output, join(map(range(1, 150), {_, number -> synID(number, 3, 0)})))
    call add(output, sha256(join(getline(1, '$'), "\n")))
endfor
call writefile(output, '/dev/stdout', 'a')
qall!
