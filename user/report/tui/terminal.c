#include "report/tui/terminal.h"

#ifdef HAVE_NCURSESW

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <errno.h>
#include <wchar.h>

enum {
    ESCAPE = 27,
    DELETE = 127,
    ESCAPE_MILLISECONDS = 50,
};

struct error *terminal_open(struct terminal *terminal)
{
    terminal->screen = newterm(NULL, stdout, stdin);
    if (!terminal->screen || !tigetstr("cup")) {
        terminal_close(terminal);
        return error_create("the terminal type '%s' is unknown or cannot move its cursor; set TERM",
                            getenv("TERM") ?: "");
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    set_escdelay(ESCAPE_MILLISECONDS);
    if (start_color() == OK && use_default_colors() == OK) {
        init_pair(TERMINAL_STYLE_WARM, COLOR_GREEN, -1);
        init_pair(TERMINAL_STYLE_HOT, COLOR_RED, -1);
    }
    return NULL;
}

void terminal_close(struct terminal *terminal)
{
    if (terminal->screen) {
        endwin();
        delscreen(terminal->screen);
    }
}

int terminal_get_height(void)
{
    return LINES;
}

/* Decodes one character and advances `*text`. Returns '?' if the locale cannot display it. */
static wchar_t read_character(const char **text)
{
    wchar_t character;
    ssize_t size = mbrtowc(&character, *text, strnlen(*text, MB_CUR_MAX), &(mbstate_t){0});
    *text += size > 0 ? size : 1;
    return size > 0 && wcwidth(character) >= 0 ? character : L'?';
}

void terminal_draw(int line, const char *text, size_t scroll_column, enum terminal_style style)
{
    if (move(line, 0) == ERR)
        return;
    attr_t attributes = style == TERMINAL_STYLE_BAR ? A_REVERSE : A_BOLD;
    if (style != TERMINAL_STYLE_BAR && style != TERMINAL_STYLE_TITLE)
        attributes = COLOR_PAIR(style);
    attrset(attributes);
    hline(' ' | attributes, COLS);
    for (size_t column = 0; *text;) {
        wchar_t character = read_character(&text);
        size_t start = column;
        column += wcwidth(character);
        if (column > scroll_column + COLS)
            break;
        if (start >= scroll_column && column > start)
            mvaddnwstr(line, start - scroll_column, &character, 1);
    }
}

int terminal_read_key(void)
{
    static const struct {
        bool is_function_key;
        wint_t code;
        enum terminal_key key;
    } keys[] = {
        {true, KEY_UP, TERMINAL_UP},       {true, KEY_DOWN, TERMINAL_DOWN},       {true, KEY_LEFT, TERMINAL_LEFT},
        {true, KEY_RIGHT, TERMINAL_RIGHT}, {true, KEY_PPAGE, TERMINAL_PAGE_UP},   {true, KEY_NPAGE, TERMINAL_PAGE_DOWN},
        {true, KEY_HOME, TERMINAL_HOME},   {true, KEY_END, TERMINAL_END},         {true, KEY_ENTER, TERMINAL_ENTER},
        {false, '\n', TERMINAL_ENTER},     {true, KEY_BACKSPACE, TERMINAL_ERASE}, {false, DELETE, TERMINAL_ERASE},
        {false, '\b', TERMINAL_ERASE},     {false, ESCAPE, TERMINAL_ESCAPE},
    };
    wint_t code;
    errno = 0;
    int kind = get_wch(&code);
    if (kind == ERR)
        return errno == EINTR || errno == EILSEQ ? TERMINAL_REDRAW : TERMINAL_CLOSED;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (keys[i].is_function_key == (kind == KEY_CODE_YES) && keys[i].code == code)
            return keys[i].key;
    return kind == KEY_CODE_YES ? TERMINAL_REDRAW : (int)code;
}

#endif
