/* Screen output and keyboard input through ncurses. Available only in builds with HAVE_NCURSESW. */
#pragma once

#include "util/error.h"

/* Any other key is represented by its code point. */
enum terminal_key {
    TERMINAL_UP = 0x110000, /* Past all of Unicode. */
    TERMINAL_DOWN,
    TERMINAL_LEFT,
    TERMINAL_RIGHT,
    TERMINAL_PAGE_UP,
    TERMINAL_PAGE_DOWN,
    TERMINAL_HOME,
    TERMINAL_END,
    TERMINAL_ENTER,
    TERMINAL_ERASE,
    TERMINAL_ESCAPE,
    TERMINAL_REDRAW, /* The window was resized, or the key is unbound. */
    TERMINAL_CLOSED,
};

enum terminal_style {
    TERMINAL_STYLE_PLAIN,
    TERMINAL_STYLE_WARM,
    TERMINAL_STYLE_HOT,
    TERMINAL_STYLE_TITLE,
    TERMINAL_STYLE_BAR,
};

struct terminal {
    void *screen; /* ncurses's SCREEN. */
};

/* Fails if the terminal cannot move its cursor. */
struct error *terminal_open(struct terminal *terminal);
void terminal_close(struct terminal *terminal);

int terminal_get_height(void);

/* Fills screen line `line` with `text`, starting at its column `scroll_column`. Ignores lines off the screen. */
void terminal_draw(int line, const char *text, size_t scroll_column, enum terminal_style style);

/* Refreshes the screen and blocks until a key is pressed. */
int terminal_read_key(void);
